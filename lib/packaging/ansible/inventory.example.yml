all:
  vars:
    # The folder that lib/packaging/build has filled, on the machine that runs Ansible.
    poolshift_files: /srv/poolshift
    poolshift_pools: [volumes, volumes.hdd]
  children:
    poolshift_ceph:
      hosts:
        control-1:
    poolshift_coordinators:
      hosts:
        control-1:
        control-2:
    poolshift_agents:
      hosts:
        compute-1:
        compute-2:
    # OpenStack's hosts, if it has any.
    poolshift_cinder:
    poolshift_nova:
