package install

import (
	"os/user"
	"strconv"

	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
)

// ShareKubeconfig copies the kubeconfigs that a configuration means, for the service's user.
func ShareKubeconfig(dir string) error {
	// A mistake elsewhere in the settings is the daemon's to report.
	settings, _ := config.LoadSettings(dir)
	account, err := user.Lookup(User)
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(account.Uid)
	var files []string
	for _, target := range config.Load(dir, nil).Targets {
		if source := target.Credentials(settings.Kubeconfig); source.Inline == "" && source.Problem == "" {
			files = append(files, source.File)
		}
	}
	return kubeconfig.Share(files, kubeconfig.SharedDir, uid)
}
