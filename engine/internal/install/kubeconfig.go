package install

import (
	"os/user"
	"strconv"

	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
)

// ShareKubeconfig copies the kubeconfigs that a configuration uses to where the service's user can read them.
func ShareKubeconfig(dir string) error {
	account, err := user.Lookup(User)
	if err != nil {
		return err
	}
	uid, err := strconv.Atoi(account.Uid)
	if err != nil {
		return err
	}

	// The daemon reports any mistake in the settings.
	settings, _ := config.LoadSettings(dir)
	var files []string
	for _, target := range config.Load(dir).Targets {
		source := target.Credentials(settings.Kubeconfig)
		if source.Inline == "" && source.Problem == "" {
			files = append(files, source.File)
		}
	}
	return kubeconfig.Share(files, kubeconfig.SharedDir, uid)
}
