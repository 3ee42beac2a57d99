install_data('dwlint.bash', rename: 'dwlint',
  install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('dwlint.zsh', rename: '_dwlint', install_dir: get_option('zsh_completion_dir'))
