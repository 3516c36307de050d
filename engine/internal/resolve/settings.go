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

// These settings are used in several places. The others appear by name where they are read.
const (
	vaultAddress   = "VAULT_ADDR"
	vaultToken     = "VAULT_TOKEN"
	vaultNamespace = "VAULT_NAMESPACE"
	pathValidation = "AVP_PATH_VALIDATION"
	ageKeyFile     = "SOPS_AGE_KEY_FILE"

	// These two come from reckon.yaml alone, so their names are ones that no variable can have.
	tokenFile      = "secrets.vault.tokenFile"
	serviceAccount = "secrets.vault.serviceAccount"
)

// appSettings are those that an Application may give. None of them names a file of the node, or weakens TLS.
var appSettings = []string{
	"AVP_TYPE", "AVP_AUTH_TYPE", "AVP_KV_VERSION", pathValidation, "AVP_PATH_PREFIX",
	"AVP_MOUNT_PATH", "AVP_K8S_MOUNT_PATH", "AVP_K8S_ROLE",
	"AVP_ROLE_ID", "AVP_SECRET_ID", "AVP_USERNAME", "AVP_PASSWORD",
	vaultAddress, vaultToken, vaultNamespace,
}

// settings holds argocd-vault-plugin's variables, without the prefix ARGOCD_ENV_.
type settings struct {
	values map[string]string
	// appVault is set if the address of Vault is the Application's, and not the node's.
	appVault bool
	// pathPatterns must all match the path of a secret.
	pathPatterns []*regexp.Regexp
}

func isSetting(name string) bool {
	return strings.HasPrefix(name, "AVP_") || strings.HasPrefix(name, "VAULT_") || strings.HasPrefix(name, "SOPS_")
}

// nodeSettings gathers the node's own settings. Each of these overrides the one
// before: a Secret in conf.d, a variable, a variable with ARGOCD_ENV_, and reckon.yaml.
func nodeSettings(config api.Secrets, environ []string) map[string]string {
	values := map[string]string{}
	maps.Copy(values, config.Credentials)
	set := func(name, value string) {
		if value != "" {
			values[name] = value
		}
	}

	for _, prefix := range []string{"", "ARGOCD_ENV_"} {
		for _, variable := range environ {
			name, value, _ := strings.Cut(variable, "=")
			if name, ok := strings.CutPrefix(name, prefix); ok && isSetting(name) {
				set(name, value)
			}
		}
	}

	set(vaultAddress, config.Vault.Address)
	set(tokenFile, config.Vault.TokenFile)
	set(serviceAccount, config.Vault.ServiceAccount)
	set(ageKeyFile, config.AgeKeyFile)
	set(ageKey, strings.TrimSpace(strings.Join(append([]string{values[ageKey]}, config.AgeKeys...), "\n")))
	return values
}

// mergeSettings overrides the node's settings with an Application's.
// An Application that names another Vault gets none of the node's, and so none of its credentials.
func mergeSettings(node, app map[string]string) (settings, error) {
	s := settings{values: map[string]string{}}
	sameAddress := strings.TrimSuffix(app[vaultAddress], "/") == strings.TrimSuffix(node[vaultAddress], "/")
	s.appVault = app[vaultAddress] != "" && !sameAddress
	if !s.appVault {
		maps.Copy(s.values, node)
	}

	for _, name := range slices.Sorted(maps.Keys(app)) {
		value := app[name]
		if !isSetting(name) || value == "" || value == s.values[name] {
			continue
		}
		if !slices.Contains(appSettings, name) {
			const format = "plugin.env: an Application may not set %s; set it in the node's environment"
			return settings{}, fmt.Errorf(format, name)
		}

		s.values[name] = value
		if name == vaultToken {
			delete(s.values, tokenFile)
		}
	}

	// An Application can narrow the node's paths, but never widen them.
	for _, pattern := range []string{node[pathValidation], app[pathValidation]} {
		if pattern == "" {
			continue
		}
		compiled, err := regexp.Compile(pattern)
		if err != nil {
			return settings{}, fmt.Errorf("AVP_PATH_VALIDATION: %w; correct it", err)
		}
		s.pathPatterns = append(s.pathPatterns, compiled)
	}
	return s, nil
}

func (s settings) checkPath(name string) error {
	// A path that climbs could match a pattern and lead elsewhere.
	climbs := slices.Contains(strings.Split(name, "/"), "..")
	for _, pattern := range s.pathPatterns {
		if climbs || !pattern.MatchString(name) {
			const format = "AVP_PATH_VALIDATION, which is %q, does not allow it; change the path, or the node's setting"
			return fmt.Errorf(format, pattern)
		}
	}
	return nil
}

// ageKey is the setting that holds age keys themselves.
const ageKey = "SOPS_AGE_KEY"

// ageIdentities reads the node's age keys. It returns none if none are set.
func ageIdentities(node map[string]string) ([]age.Identity, error) {
	text := node[ageKey]
	if file := node[ageKeyFile]; file != "" {
		data, err := readText(file)
		if err != nil {
			const format = "read the age key: %w; check secrets.ageKeyFile, and that reckon's user may read it"
			return nil, fmt.Errorf(format, err)
		}
		text += "\n" + string(data)
	}
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}

	identities, err := age.ParseIdentities(strings.NewReader(text))
	if err != nil {
		// The parser's message may quote the key.
		return nil, errors.New("the node's age key is not one; give secrets.ageKeyFile the output of age-keygen")
	}
	return identities, nil
}

// readText reads a file as UTF-8, whatever encoding its editor chose.
func readText(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return manifest.Text(data)
}
