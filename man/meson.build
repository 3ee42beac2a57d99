install_man('dwlint.1')
