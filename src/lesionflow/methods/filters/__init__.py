"""Steps that change a view after it has been cut from the scan."""
