- name: Refuse check mode
  ansible.builtin.fail: {msg: "--check is not supported, since each step needs the results of those before it."}
  when: ansible_check_mode

- name: Look for the build's files
  ansible.builtin.fail: {msg: "poolshift_files is {{ poolshift_files }}, which lib/packaging/build has not filled."}
  when: (poolshift_files ~ '/version') is not file

- name: List the pools
  ansible.builtin.command: ceph osd pool ls detail --format json
  register: pools
  changed_when: false

# A mistyped name would take a pool away from a fleet that uses it.
- name: Look for each pool
  vars:
    absent: "{{ poolshift_pools | difference(pools.stdout | from_json | map(attribute='pool_name') | list) }}"
  ansible.builtin.fail: {msg: "poolshift_pools lists {{ absent | join(', ') }}, which Ceph does not have."}
  when: absent != []

- name: Create the journal's pool
  ansible.builtin.shell: ceph osd pool create poolshift 8 && ceph osd pool application enable poolshift poolshift
  when: pools.stdout | from_json | selectattr('pool_name', 'eq', 'poolshift') | selectattr('application_metadata') | list == []

- name: Give the two users their capabilities
  ansible.builtin.shell: |
    set -e
    before=$(ceph auth get "$user" 2>/dev/null) || ceph auth add "$user"
    ceph auth caps "$user" mon 'profile rbd' osd "$caps"
    [ "$before" = "$(ceph auth get "$user")" ] || echo changed
  environment:
    caps: "{{ (poolshift_pools | map('regex_replace', '^', 'profile rbd pool=') | list + item.more) | join(', ') }}"
    user: client.{{ item.name }}
  loop: [{name: poolshift, more: [allow rwx pool=poolshift]}, {name: poolshift-agent, more: []}]
  register: users
  changed_when: users.stdout.endswith('changed')

- name: Fetch their keys
  ansible.builtin.command: ceph auth get-key client.{{ item }}
  loop: [poolshift, poolshift-agent]
  register: poolshift_keys
  changed_when: false
  no_log: true
