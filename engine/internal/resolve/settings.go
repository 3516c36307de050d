package resolve

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// settings holds argocd-vault-plugin's variables, without the prefix ARGOCD_ENV_.
type settings struct {
	values map[string]string
	// foreign is set when the address of Vault is the Application's, and not the node's.
	foreign bool
	// allowed holds the patterns that a path must all match.
	allowed []*regexp.Regexp
}

func isSetting(name string) bool {
	return strings.HasPrefix(name, "AVP_") || strings.HasPrefix(name, "VAULT_") || strings.HasPrefix(name, "SOPS_")
}

// nodeSettings gathers the node's own, from the weakest source to the strongest.
func nodeSettings(config api.Secrets, environ []string) map[string]string {
	values := maps.Clone(config.Credentials)
	if values == nil {
		values = map[string]string{}
	}
	for _, prefix := range []string{"", "ARGOCD_ENV_"} {
		for _, variable := range environ {
			name, value, _ := strings.Cut(variable, "=")
			if name, ok := strings.CutPrefix(name, prefix); ok && isSetting(name) && value != "" {
				values[name] = value
			}
		}
	}
	for name, value := range map[string]string{
		"VAULT_ADDR": config.Vault.Address, tokenFile: config.Vault.TokenFile, serviceAccount: config.Vault.ServiceAccount, "SOPS_AGE_KEY_FILE": config.AgeKeyFile,
	} {
		if value != "" {
			values[name] = value
		}
	}
	return values
}

// These two come from reckon.yaml alone, so their names are no variable's.
const (
	tokenFile      = "secrets.vault.tokenFile"
	serviceAccount = "secrets.vault.serviceAccount"
)

// harmless are the settings that an Application may give: none names a file of the node, or weakens TLS.
var harmless = []string{
	"AVP_TYPE", "AVP_AUTH_TYPE", "AVP_KV_VERSION", "AVP_PATH_VALIDATION", "AVP_PATH_PREFIX", "AVP_MOUNT_PATH", "AVP_K8S_MOUNT_PATH", "AVP_K8S_ROLE",
	"AVP_ROLE_ID", "AVP_SECRET_ID", "AVP_USERNAME", "AVP_PASSWORD", "VAULT_ADDR", "VAULT_TOKEN", "VAULT_NAMESPACE",
}

// merge lays an Application's settings over the node's. One that names another Vault gets none of the node's credentials.
func merge(node, app map[string]string) (s settings, err error) {
	s.values = maps.Clone(node)
	if address := app["VAULT_ADDR"]; address != "" && strings.TrimSuffix(address, "/") != strings.TrimSuffix(node["VAULT_ADDR"], "/") {
		s.values, s.foreign = map[string]string{}, true
	}
	for _, name := range slices.Sorted(maps.Keys(app)) {
		if !isSetting(name) || app[name] == "" || app[name] == node[name] && !s.foreign {
			continue
		}
		if !slices.Contains(harmless, name) {
			return s, fmt.Errorf("plugin.env: an Application may not set %s; set it in the node's environment", name)
		}
		if s.values[name] = app[name]; name == "VAULT_TOKEN" {
			delete(s.values, tokenFile)
		}
	}
	for _, pattern := range []string{node["AVP_PATH_VALIDATION"], app["AVP_PATH_VALIDATION"]} {
		compiled, err := regexp.Compile(pattern)
		if err != nil {
			return s, fmt.Errorf("AVP_PATH_VALIDATION: %w; correct it", err)
		}
		s.allowed = append(s.allowed, compiled)
	}
	return s, nil
}

func (s settings) checkPath(name string) error {
	for _, pattern := range s.allowed {
		// A path that climbs could match the pattern and lead elsewhere.
		if !pattern.MatchString(name) || pattern.String() != "" && slices.Contains(strings.Split(name, "/"), "..") {
			return fmt.Errorf("AVP_PATH_VALIDATION, which is %q, does not allow it; change the path, or the node's setting", pattern)
		}
	}
	return nil
}

// identities reads the node's age keys.
func identities(node map[string]string) ([]age.Identity, error) {
	text := node["SOPS_AGE_KEY"]
	if file := node["SOPS_AGE_KEY_FILE"]; file != "" {
		data, err := os.ReadFile(file)
		if err == nil {
			data, err = manifest.Text(data)
		}
		if text += "\n" + string(data); err != nil {
			return nil, fmt.Errorf("read the age key: %w; check secrets.ageKeyFile, and that reckon's user may read it", err)
		}
	}
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	keys, err := age.ParseIdentities(strings.NewReader(text))
	if err != nil {
		// The parser's message may quote the key.
		return nil, errors.New("the node's age key is not one; give secrets.ageKeyFile the output of age-keygen")
	}
	return keys, nil
}
