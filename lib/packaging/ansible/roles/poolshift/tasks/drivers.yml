- ansible.builtin.import_tasks: programs.yml

- name: Copy the drivers
  ansible.builtin.copy:
    src: "{{ poolshift_files }}/{{ ('poolshift_openstack-%s-py3-none-any.whl' if poolshift_pip else 'python3-poolshift-openstack_%s_all.deb') % poolshift_version }}"
    dest: "{{ poolshift_cache }}/"
    mode: "644"
  register: copied

- name: Install their wheel
  ansible.builtin.command:
    argv: ["{{ poolshift_pip }}", install, --no-index, --no-deps, "{{ copied.dest }}"]
  when: poolshift_pip != ''
  register: wheel
  changed_when: "'Successfully installed' in wheel.stdout"

- name: Install their package
  ansible.builtin.shell: |
    [ "$(dpkg-query -W -f '${db:Status-Status} ${Version}' python3-poolshift-openstack)" = 'installed {{ poolshift_version }}' ] ||
        DEBIAN_FRONTEND=noninteractive apt-get install -y --allow-downgrades {{ copied.dest | quote }}
  when: poolshift_pip == ''
  register: package
  changed_when: package.stdout != ''

- ansible.builtin.include_tasks: service.yml
  loop: "{{ ['cinder'] * ('poolshift_cinder' in group_names) + ['nova'] * ('poolshift_nova' in group_names) }}"
  loop_control: {loop_var: service}
