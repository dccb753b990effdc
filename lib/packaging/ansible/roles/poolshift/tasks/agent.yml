- name: Ask the leader about this host
  ansible.builtin.command: poolshift fleet status --format json
  delegate_to: "{{ poolshift_first }}"
  register: known
  changed_when: false

- name: Install the agent
  vars:
    member: "{{ inventory_hostname }}"
    role: agent
    folder: /var/lib/poolshift/identity
    # A host that someone else has put into maintenance stays so.
    holds: >-
      {{ (known.stdout | from_json).members | selectattr('name', 'eq', member) | rejectattr('maintenance')
         | selectattr('online') | rejectattr('version', 'eq', poolshift_version) | list != [] }}
  block:
    - name: Let its cutovers end, and hold new ones
      ansible.builtin.command:
        argv: [poolshift, fleet, maintenance, enter, "{{ member }}", --timeout, 1h]
      delegate_to: "{{ poolshift_first }}"
      when: holds | bool

    - ansible.builtin.import_tasks: programs.yml
    - ansible.builtin.import_tasks: configure.yml
    - ansible.builtin.import_tasks: join.yml
    - ansible.builtin.import_tasks: start.yml

    # libvirt looks for hooks only when it starts or is reloaded.
    - name: Show libvirt the guard
      ansible.builtin.shell: "{{ poolshift_reload_libvirt | map('quote') | join(' ') }} && touch /etc/poolshift/libvirt-reloaded"
      args: {creates: /etc/poolshift/libvirt-reloaded}
  always:
    - name: Let it take cutovers again
      ansible.builtin.command:
        argv: [poolshift, fleet, maintenance, exit, "{{ member }}"]
      delegate_to: "{{ poolshift_first }}"
      when: holds | bool
