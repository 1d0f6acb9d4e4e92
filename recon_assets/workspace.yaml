load_from:
  - python_module:
      module_name: recon_assets.definitions
      attribute: defs
      location_name: recon
