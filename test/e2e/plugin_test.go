package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// plugin is a definition whose generate is a line of shell.
func plugin(name, script string, more ...string) string {
	const format = "apiVersion: argoproj.io/v1alpha1\nkind: ConfigManagementPlugin\nmetadata: {name: %s}\n" +
		"spec:\n  generate: {command: [sh, -c], args: [%q]}\n  %s\n"
	return fmt.Sprintf(format, name, script, strings.Join(more, "\n  "))
}

// withPlugins writes a reckon.yaml that allows plugins. more continues its plugins block, and starts with a comma.
func (s *site) withPlugins(more string) {
	const format = `{schedules: {git: "@every 1h", cluster: "@every 1h"}, ` +
		`plugins: {env: ["PATH=/usr/bin:/bin", LISTED], sockets: [%q]%s}}`
	s.configure("reckon.yaml", fmt.Sprintf(format, s.path("sockets"), more))
}

func (s *site) defineWithPlugin(name, block string) {
	source := fmt.Sprintf("source: {repoURL: %q, path: %s, plugin: %s}", s.repoURL(), name, block)
	s.define(name, source, "syncPolicy: "+automated)
}

// sidecar serves a definition until stop is called.
func (s *site) sidecar(definition string, env ...string) (stop func()) {
	file := s.write("sidecar.yaml", []byte(definition))
	command := s.command("plugin", "serve", "--socket", s.path("sockets/any.sock"), file)
	command.Env = append([]string{"PATH=/usr/bin:/bin"}, env...)
	s.ok(command.Start())
	stop = sync.OnceFunc(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		_ = command.Wait()
	})
	s.Cleanup(stop)

	s.until("the sidecar answers", func() (bool, string) {
		listed := s.run("plugin list")
		return strings.Contains(listed, "any.sock") && !strings.Contains(listed, "PROBLEM"), listed
	})
	return stop
}

func TestAPluginGetsTheSameWhicheverWayItIsInstalled(t *testing.T) {
	// The plugin reports its files and its environment, less the variables that differ from run to run.
	const generate = `./print.sh "$(cat made ../top) $(ls) $(env | ` +
		`grep -v '^PWD\|^HOME\|^TMPDIR\|^KUBE_API\|^_\|^SHLVL\|^ARGOCD_APP_[RS]' | sort | xargs -d '\n')"`
	const printScript = "#!/bin/sh\n" +
		"printf '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {value: \"%s\"}}' " +
		"\"$(echo $1 | tr -d '\"')\"\n"
	const pluginBlock = `{name: tool-v2, env: [{name: PATH, value: "$ARGOCD_APP_NAME$$$LISTED"}], ` +
		`parameters: [{name: web-opts, map: {tls.on: "1"}}, {name: l, array: [x]}]}`
	definition := plugin("tool", generate, "version: v2", "preserveFileMode: true",
		`init: {command: [sh, -c, "echo ignored; echo by-init >made"]}`, "discover: {find: {glob: '**/print.sh'}}")
	inConfigMap := fmt.Sprintf("{kind: ConfigMap, metadata: {name: cmp-plugin}, data: {any: %q}}", definition)

	installers := map[string]func(*site){
		"bare":           func(s *site) { s.configure("conf.d/tool.yaml", definition) },
		"in a ConfigMap": func(s *site) { s.configure("conf.d/tool.yaml", inConfigMap) },
		"as a sidecar":   func(s *site) { s.sidecar(definition, "LISTED=yes") },
	}
	for name, install := range installers {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.env = append(s.env, "LISTED=yes", "UNLISTED=no")
			s.withPlugins("")
			install(s)

			s.commit("top", "from-top", "shop/print.sh", printScript)
			s.ok(os.Chmod(s.repo.Dir+"/shop/print.sh", 0o700))
			s.ok(os.Symlink("/etc/passwd", s.repo.Dir+"/shop/escape"))
			s.commit("README", "")
			s.defineWithPlugin("shop", pluginBlock)
			s.run("daemon --once")

			kubeVersion := regexp.MustCompile(`KUBE_VERSION=1\.\d+\.\d+`)
			saw := kubeVersion.ReplaceAllString(s.live("configmaps/a").Text("data.value"), "KUBE")
			want := "by-init from-top made print.sh ARGOCD_APP_NAME=shop ARGOCD_APP_NAMESPACE=" + s.ns +
				" ARGOCD_APP_PARAMETERS=[{name:web-opts,map:{tls.on:1}},{name:l,array:[x]}] " +
				"ARGOCD_APP_PROJECT_NAME=default ARGOCD_ENV_PATH=shop$ " +
				"KUBE LISTED=yes PARAM_L_0=x PARAM_WEB_OPTS_TLS_ON=1 PATH=/usr/bin:/bin"
			check.Equal(t, "what the plugin saw", saw, want)
			check.Lacks(t, s.run("render shop"), "by-init")
		})
	}
}

func TestPluginsAreDiscoveredAndRunOncePerCommit(t *testing.T) {
	s := newSite(t)
	s.withPlugins("")
	// Each run of a plugin adds one byte to the file runs.
	emits := func(value string) string {
		const script = `echo >>%s; ` +
			`echo "{apiVersion: v1, kind: ConfigMap, metadata: {name: $ARGOCD_APP_NAME}, data: {value: %s}}"`
		return fmt.Sprintf(script, s.path("runs"), value)
	}
	byName := plugin("by-name", emits("file"), "discover: {fileName: './*.tool'}")
	byCommand := plugin("by-command", emits("command"), "discover: {find: {command: [sh, -c, 'cat mark']}}")
	byCommand = strings.Replace(byCommand, "by-command}", "by-command, annotations: {reckon/public: 'true'}}", 1)
	older := fmt.Sprintf("[{name: older, generate: {command: [sh, -c, %q]}}]", emits("older"))
	const argoSettings = "{kind: ConfigMap, metadata: {name: argocd-cm}, data: {configManagementPlugins: %q}}\n"
	s.configure("conf.d/plugins.yaml", documents(byName, byCommand, fmt.Sprintf(argoSettings, older)))

	s.commit("a/x.tool", "", "b/mark", "yes", "c/mark", "", "c/c.yaml", configMap("c", "plain"), "d/x", "")
	s.app("a", automated)
	s.defineWithPlugin("b", "{}")
	s.app("c", automated)
	s.defineWithPlugin("d", "{name: older}")

	s.run("daemon --once")
	s.run("daemon --once")
	check.Equal(t, "runs", len(s.read(s.path("runs"))), 3)

	for name, want := range map[string]string{"a": "file", "b": "command", "c": "plain", "d": "older"} {
		s.has("configmaps/"+name, "data.value", want)
	}
	check.Contains(t, s.run("render b"), "value: command")

	s.defineWithPlugin("d", "{name: by-name}")
	check.Contains(t, s.exits(1, "daemon --once").stdout, "its discover does not match")
}

func TestASidecarThatIsDownIsUnknownAndNeverPlain(t *testing.T) {
	s := newSite(t)
	s.withPlugins("")
	definition := plugin("tool", "sed s/plain/plugged/ a.yaml", "discover: {find: {command: [ls, a.yaml]}}")
	stop := s.sidecar(definition)
	sha := s.commit("shop/a.yaml", configMap("a", "plain"), "other/b.yaml", configMap("b", "1"))
	s.app("shop", automated)
	s.app("other", automated)
	d := s.start()
	s.awaitGood("shop", sha)
	s.awaitGood("other", sha)

	stop()
	check.Contains(t, s.run("refresh shop"), "Unknown", "is down")
	d.stop()

	s.ok(os.Remove(s.path("sockets/any.sock")))
	sha = s.commit("other/b.yaml", configMap("b", "2"))
	s.start()
	s.awaitGood("other", sha)
	check.Contains(t, s.run("refresh shop"), "Unknown", "last rendered this")
	s.edit("configmaps/a", "data: {value: edited}")
	s.untilHas("configmaps/a", "data.value", "plugged")

	s.sidecar(definition)
	s.run("refresh")
	s.awaitGood("shop", sha)
}

func TestTheBuiltInPluginTakesOverOnlyWhenTold(t *testing.T) {
	s := newSite(t)
	s.withPlugins("")
	s.configure("conf.d/avp.yaml", plugin("argocd-vault-plugin", "cat a.yaml; echo ---; cat b.txt"))
	s.commit("shop/a.yaml", configMap("a", "1"), "shop/b.txt", configMap("b", "1"))
	s.defineWithPlugin("shop", "{name: argocd-vault-plugin}")
	s.run("daemon --once")

	s.configure("conf.d/avp.yaml", lab.Gone)
	check.Contains(t, s.exits(1, "daemon --once").stdout, "plugins.retired")
	s.present("configmaps/b")

	s.withPlugins(", retired: [argocd-vault-plugin]")
	s.run("daemon --once")
	s.absent("configmaps/b")
}

func TestABadPluginPrunesNothingAndLeavesNoProcess(t *testing.T) {
	s := newSite(t)
	s.withPlugins("")
	s.configure("conf.d/tool.yaml", plugin("tool", ". ./script"))
	s.commit("shop/script", "cat *.yaml", "shop/all.yaml", configMaps("k", 2))
	s.defineWithPlugin("shop", "{name: tool}")
	s.run("daemon --once")

	// This script ignores SIGTERM, and starts one process in its own group and one outside it.
	hanging := "trap '' TERM; sleep 600 & echo $! >>" + s.path("pids") +
		"; (cd /; exec setsid sleep 600) & echo $! >>" + s.path("pids") + "; wait"
	failures := map[string]string{
		"echo no such chart >&2; exit 3": "exit status 3: no such chart",
		"false | cat":                    "is empty",
		"cat /dev/zero":                  "64 MiB of output",
		"echo '{'":                       "not valid YAML",
		hanging:                          "stopped after 3s",
	}
	for script, want := range failures {
		if script == hanging {
			s.withPlugins(", timeout: 3s")
		} else {
			s.withPlugins("")
		}
		s.commit("shop/script", script)
		check.Contains(t, s.exits(1, "daemon --once").stdout, "Unknown", want)
	}

	s.present("configmaps/k0", "configmaps/k1")
	for _, pid := range strings.Fields(string(s.read(s.path("pids")))) {
		// The file is missing if the process has ended, as it should have.
		line, _ := os.ReadFile("/proc/" + pid + "/cmdline")
		check.Lacks(t, string(line), "sleep")
	}
	check.Equal(t, "copies left", check.Must(filepath.Glob(s.path("state/private/scratch/*")))(t), nil)
}
