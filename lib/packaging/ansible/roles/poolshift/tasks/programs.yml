# Installs the programs. A daemon that runs is started again on the new version.
- name: Make the folders
  ansible.builtin.file: {path: "{{ item }}", state: directory, mode: "755"}
  loop: ["{{ poolshift_cache }}", /etc/poolshift]

- name: Install the packages
  when: poolshift_from == 'packages'
  vars:
    patterns: "{{ ['poolshift_*'] + poolshift_roles | map('regex_replace', '(.+)', 'poolshift-\\1_*') | list }}"
    files: "{{ query('fileglob', *(patterns | map('regex_replace', '^', poolshift_files ~ '/') | list)) | select('search', '_' ~ poolshift_version ~ '_') | list }}"
  block:
    - name: Copy the packages
      ansible.builtin.copy: {src: "{{ item }}", dest: "{{ poolshift_cache }}/", mode: "644"}
      loop: "{{ files }}"

    # Ansible's module for apt takes one file at a time.
    - name: Install them together
      ansible.builtin.shell: |
        set -e
        [ "$(dpkg-query -W -f '${db:Status-Status} ${Version}\n' {{ files | map('basename') | map('regex_replace', '_.*', '') | join(' ') }} 2>&1 | sort -u)" != 'installed {{ poolshift_version }}' ] || exit 0
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get install -y --allow-downgrades {{ files | map('basename') | map('regex_replace', '^', poolshift_cache ~ '/') | map('quote') | join(' ') }}
      register: installed
      changed_when: installed.stdout != ''

- name: Install the images
  when: poolshift_from == 'images'
  block:
    - name: Look for the images
      ansible.builtin.command: "{{ poolshift_engine }} image inspect --format x localhost/poolshift-agent:{{ poolshift_version }}"
      register: present
      changed_when: false
      failed_when: false

    - name: Copy the images
      ansible.builtin.copy: {src: "{{ poolshift_files }}/poolshift-images.tar", dest: "{{ poolshift_cache }}/", mode: "644"}
      when: present.rc != 0

    - name: Load them
      ansible.builtin.shell: "{{ poolshift_engine }} load --input {{ poolshift_cache }}/poolshift-images.tar && rm {{ poolshift_cache }}/poolshift-images.tar"
      when: present.rc != 0

    - name: Make the folders that the containers share
      ansible.builtin.file: {path: "{{ item.key }}", state: directory, mode: "{{ item.value }}"}
      loop: "{{ {'/var/lib/poolshift': '700', '/var/lib/poolshift-coordinator': '700', '/etc/libvirt/hooks': '755'} | dict2items }}"

    - name: Write the command
      ansible.builtin.template: {src: poolshift.sh.j2, dest: /usr/bin/poolshift, mode: "755"}
