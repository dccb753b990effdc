# Enrols `member` with the role `role`, unless `folder` has an identity.
- name: Look for an identity
  ansible.builtin.stat: {path: "{{ folder }}/cert.pem", get_checksum: false}
  register: identity

- name: Make a token
  ansible.builtin.command:
    argv: [poolshift, token, "{{ member }}", --role, "{{ role }}", --lifetime, 10m]
  delegate_to: "{{ poolshift_first }}"
  when: not identity.stat.exists
  register: token
  no_log: true

- name: Join
  ansible.builtin.command:
    argv: [poolshift, join, "-", --into, "{{ folder }}"]
    stdin: "{{ token.stdout }}"
  when: not identity.stat.exists
  no_log: true
