"""What lensfinder keeps on disk: runs, stamps, labelled sets, catalogs and grades."""
