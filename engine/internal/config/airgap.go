package config

import (
	"net"
	"strconv"

	"github.com/distribution/reference"
	"github.com/gobwas/glob"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
)

// checkAirgap checks the settings of a site that is cut off, or reaches only its own mirrors.
func checkAirgap(d *decode.Decoder, s api.Settings) {
	checkRegistry(d, s.Registry.Listen)
	checkImages(d, s.Images)
	checkMirrors(d, s.Mirrors)
	if s.DropFolderApps && s.DropFolder == "" {
		d.Warnf("dropFolderApps", "has no effect without a drop folder; name one in dropFolder")
	}
}

func checkRegistry(d *decode.Decoder, listen string) {
	if listen == "" {
		return
	}
	const remedy = `write it like "127.0.0.1:5050"`
	host, port, err := net.SplitHostPort(listen)
	number, portErr := strconv.ParseUint(port, 10, 16)
	switch {
	case err != nil || portErr != nil || number == 0:
		d.Errorf("registry.listen", "%q is not an address with a port; %s", listen, remedy)
	case !api.IsLoopback(host):
		d.Errorf("registry.listen", "%q is not on loopback, and the registry asks for no login; %s", listen, remedy)
	}
}

func checkImages(d *decode.Decoder, images api.ImageSettings) {
	for i, name := range images.Extra {
		if _, err := reference.ParseDockerRef(name); err != nil {
			const format = "%q is not the name of an image; write it like registry.example.com/shop/till:1.2"
			d.Errorf(decode.Item("images.extra", i), format, name)
		}
	}
	for i, pattern := range images.Skip {
		if _, err := glob.Compile(pattern); err != nil || pattern == "" {
			d.Errorf(decode.Item("images.skip", i), `%q is not a glob; write it like "docker.io/rancher/*"`, pattern)
		}
	}
}

func checkMirrors(d *decode.Decoder, mirrors api.Mirrors) {
	seen := map[string]bool{}
	for i, mirror := range mirrors {
		field := decode.Item("mirrors", i)
		if err := api.CheckMirrorPrefix(mirror.From); err != nil {
			d.Errorf(field+".from", "%v", err)
		} else if seen[mirror.From] {
			d.Errorf(field+".from", "is listed twice; remove one")
		}
		seen[mirror.From] = true
		if err := api.CheckMirrorPrefix(mirror.To); err != nil {
			d.Errorf(field+".to", "%v", err)
		}
	}
}
