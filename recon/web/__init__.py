"""What `recon serve` serves."""
