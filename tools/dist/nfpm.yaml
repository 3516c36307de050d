name: reckon
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: admin
maintainer: The reckon project
description: GitOps daemon for edge nodes
homepage: https://github.com/reckon-cd/reckon
license: Apache-2.0
depends: [systemd]
rpm: {buildhost: reckon}
contents:
- {src: dist/work/reckon, dst: /usr/bin/reckon, file_info: {mode: 0755}}
- {src: systemd/*.service, dst: /usr/lib/systemd/system/, file_info: &plain {mode: 0644}}
- {src: systemd/*.socket, dst: /usr/lib/systemd/system/, file_info: *plain}
- {src: systemd/*.path, dst: /usr/lib/systemd/system/, file_info: *plain}
- {src: systemd/reckon.sysusers, dst: /usr/lib/sysusers.d/reckon.conf, file_info: *plain}
- {src: systemd/reckon.yaml, dst: /etc/reckon/reckon.yaml, type: config|noreplace, file_info: *plain}
- {dst: /etc/reckon/conf.d, type: dir, file_info: {mode: 0755}}
- {src: dist/reckon.1.gz, dst: /usr/share/man/man1/reckon.1.gz, file_info: *plain}
- {src: dist/reckon.bash, dst: /usr/share/bash-completion/completions/reckon, file_info: *plain}
- {src: dist/reckon.zsh, dst: /usr/share/zsh/vendor-completions/_reckon, packager: deb, file_info: *plain}
- {src: dist/reckon.zsh, dst: /usr/share/zsh/site-functions/_reckon, packager: rpm, file_info: *plain}
- {src: dist/reckon.fish, dst: /usr/share/fish/vendor_completions.d/reckon.fish, file_info: *plain}
- {src: examples/alerts.yaml, dst: /usr/share/doc/reckon/alerts.yaml, file_info: *plain}
- {src: LICENSE, dst: /usr/share/doc/reckon/LICENSE, file_info: *plain}
scripts:
  postinstall: tools/dist/postinstall
  preremove: tools/dist/preremove
