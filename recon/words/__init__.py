"""What Recon says to people, in their language."""
