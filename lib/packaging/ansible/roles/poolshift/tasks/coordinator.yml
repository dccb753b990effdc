- name: Look for the fleet's admin
  ansible.builtin.stat: {path: /etc/poolshift/identity/cert.pem, get_checksum: false}
  register: admin

- name: Ask for the installed version
  ansible.builtin.command: poolshift --version
  when: admin.stat.exists and inventory_hostname == poolshift_first
  register: before
  changed_when: false

- name: Back the journal up before an upgrade
  ansible.builtin.command: poolshift state backup /etc/poolshift/before-{{ poolshift_version }}.backup
  when: before is not skipped and before.stdout.split()[-1] != poolshift_version

- ansible.builtin.import_tasks: programs.yml
- ansible.builtin.import_tasks: configure.yml

- name: Create the journal and the authority
  ansible.builtin.command:
    argv: [poolshift, init, --name, "{{ inventory_hostname }}-coordinator"]
  when: inventory_hostname == poolshift_first and not admin.stat.exists

- name: Enrol and start the coordinator
  vars:
    member: "{{ inventory_hostname }}-coordinator"
    role: coordinator
    folder: /var/lib/poolshift-coordinator/identity
  block:
    - ansible.builtin.import_tasks: join.yml
    - ansible.builtin.import_tasks: start.yml
