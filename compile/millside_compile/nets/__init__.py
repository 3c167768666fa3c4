"""ViTNR and the loop that trains any network. See docs/reference/vitnr.md."""
