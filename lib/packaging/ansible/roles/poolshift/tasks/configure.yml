- name: Write the keyring
  ansible.builtin.copy:
    content: |
      [client.{{ poolshift_ceph_user }}]
      key = {{ (hostvars[groups.poolshift_ceph[0]].poolshift_keys.results | selectattr('item', 'eq', poolshift_ceph_user) | first).stdout }}
    dest: /etc/ceph/ceph.client.{{ poolshift_ceph_user }}.keyring
    group: "{{ 'poolshift' if poolshift_coordinates and poolshift_from == 'packages' else 'root' }}"
    mode: "640"
  register: keyring
  no_log: true

- name: Write the configuration
  ansible.builtin.template: {src: poolshift.toml.j2, dest: /etc/poolshift/poolshift.toml, mode: "644"}
  register: configuration

- name: Write the units of the containers
  ansible.builtin.template: {src: container.service.j2, dest: "/etc/systemd/system/poolshift-{{ item }}.service", mode: "644"}
  loop: "{{ poolshift_roles }}"
  when: poolshift_from == 'images'
  register: units

- name: Restart the daemons that run
  ansible.builtin.shell: systemctl daemon-reload && systemctl try-restart 'poolshift-*.service'
  when: keyring is changed or configuration is changed or units is changed
