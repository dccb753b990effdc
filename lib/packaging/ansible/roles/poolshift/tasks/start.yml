# Starts `member`, and waits until the leader hears from it on this version.
- name: Start the daemon
  ansible.builtin.systemd: {name: "poolshift-{{ role }}", state: started, enabled: true}

- name: Wait for it
  ansible.builtin.command: poolshift fleet status --format json
  delegate_to: "{{ poolshift_first }}"
  register: fleet
  changed_when: false
  retries: 60
  delay: 2
  until: >-
    fleet.rc == 0 and (fleet.stdout | from_json).members | selectattr('name', 'eq', member) | selectattr('online')
    | selectattr('version', 'eq', poolshift_version) | list != []
