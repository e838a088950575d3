"""The papers' other methods. The default path never imports them."""
