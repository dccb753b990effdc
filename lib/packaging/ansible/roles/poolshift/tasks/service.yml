# Sets up the driver of `service`, which is cinder or nova.
- name: Set the driver up
  vars:
    member: "{{ service }}@{{ inventory_hostname }}"
    role: workflow
    folder: /var/lib/{{ service }}/poolshift-identity
  block:
    - ansible.builtin.import_tasks: join.yml

    # These lines come last in the file, and the last value of a key counts.
    - name: Configure the service
      ansible.builtin.blockinfile:
        path: "{{ lookup('vars', 'poolshift_%s_conf' % service) }}"
        marker: "# {mark} poolshift"
        block: "{{ lookup('template', service ~ '.conf.j2') }}"
      register: settings

    - name: Restart the service
      ansible.builtin.command:
        argv: [systemctl, try-restart, "{{ lookup('vars', 'poolshift_%s_service' % service) }}"]
      when: settings is changed or wheel is changed or package is changed
