"""The layers that built-in models are made of. Users' models may have some of them too."""
