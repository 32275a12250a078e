"""Reading tables as people save them, and answering SQL over them."""
