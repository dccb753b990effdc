- name: Ask who is behind
  ansible.builtin.command: poolshift fleet status --format json
  register: fleet
  changed_when: false

- name: Have the members write this version's files
  ansible.builtin.command: poolshift upgrade start --to {{ poolshift_version }}
  when: (fleet.stdout | from_json).members | selectattr('behind') | list != []

- name: Run the doctor
  ansible.builtin.command: poolshift doctor
  register: doctor
  changed_when: false
  retries: 20
  delay: 3
  until: doctor.rc == 0
