datadir = get_option('datadir')

install_data('org.hangwatch.Daemon1.conf', install_dir: datadir / 'dbus-1/system.d')
configure_file(
  input: 'hangwatch.service.in',
  output: 'hangwatch.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
)
install_data('notify-desktop.sh', rename: 'notify-desktop', install_dir: helper_dir)

install_man('man/hangwatch.1', 'man/hangwatch.conf.5', 'man/hangwatchd.8')
install_data('completions/hangwatch.bash', rename: 'hangwatch',
  install_dir: datadir / 'bash-completion/completions',
)
install_data('completions/hangwatch.zsh', rename: '_hangwatch',
  install_dir: datadir / 'zsh/site-functions',
)
install_data('hangwatch.conf', 'hangwatch.rules.yml', install_dir: datadir / 'doc/hangwatch/examples')
install_subdir('../docs', install_dir: datadir / 'doc/hangwatch/manual', strip_directory: true)
