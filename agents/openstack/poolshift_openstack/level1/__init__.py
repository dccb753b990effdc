"""Retypes by Nova's swap of one volume for another.

They serve a fleet at level 1, a Cinder without this release's manager, and `cinder migrate --force-host-copy`.
"""
