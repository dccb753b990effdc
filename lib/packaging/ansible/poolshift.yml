# Installs or upgrades a fleet. docs/ansible.md describes the groups and the variables.
- name: Prepare Ceph
  hosts: poolshift_ceph[0]
  any_errors_fatal: true
  gather_facts: false
  tasks:
    - ansible.builtin.import_role: {name: poolshift, tasks_from: ceph}

- name: Install the coordinators, one at a time
  hosts: poolshift_coordinators
  serial: 1
  any_errors_fatal: true
  gather_facts: false
  tasks:
    - ansible.builtin.import_role: {name: poolshift, tasks_from: coordinator}

- name: Install the agents, each between its cutovers
  hosts: poolshift_agents
  serial: [1, "25%"]
  any_errors_fatal: true
  gather_facts: false
  tasks:
    - ansible.builtin.import_role: {name: poolshift, tasks_from: agent}

- name: Install the drivers
  hosts: poolshift_cinder:poolshift_nova
  serial: [1, "25%"]
  any_errors_fatal: true
  gather_facts: false
  tasks:
    - ansible.builtin.import_role: {name: poolshift, tasks_from: drivers}

- name: Check the fleet
  hosts: poolshift_coordinators[0]
  gather_facts: false
  tasks:
    - ansible.builtin.import_role: {name: poolshift, tasks_from: check}
