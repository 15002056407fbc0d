"""Pretrained networks from Hugging Face and timm, with their own preprocessing. No remote code is run."""
