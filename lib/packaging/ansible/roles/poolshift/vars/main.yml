poolshift_version: "{{ lookup('file', poolshift_files ~ '/version') }}"
poolshift_first: "{{ groups.poolshift_coordinators[0] }}"
poolshift_cache: /var/cache/poolshift/{{ poolshift_version }}
poolshift_coordinates: "{{ 'poolshift_coordinators' in group_names }}"
poolshift_ceph_user: "{{ 'poolshift' if poolshift_coordinates else 'poolshift-agent' }}"
poolshift_urls: >-
  {% set urls = [] %}{% for host in groups.poolshift_coordinators %}{% set own = hostvars[host] %}{%
  set address = own.poolshift_address | default(own.ansible_host) | default(host) %}{%
  set _ = urls.append('https://%s:7470' % ('[%s]' % address if ':' in address else address)) %}{% endfor %}{{
  urls | join(',') }}
# A coordinator's host runs its agent too, and a package of one version needs the others of that version.
poolshift_roles: "{{ ['coordinator'] * ('poolshift_coordinators' in group_names) + ['agent'] * ('poolshift_agents' in group_names) }}"
