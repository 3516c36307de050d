//go:build install

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// These tests are slow, need root, and use what 'make dist' has built: see 'make test-install'.

func releaseFile(name string) string { return filepath.Join(lab.Root(), "dist", name) }

// machine is Debian, booted under its own systemd with no network but loopback.
type machine struct {
	*site
	root string
	// init is the process ID of the machine's systemd.
	init int
}

// debian returns a fresh copy of a Debian root file system, which is built once and then cached.
func (s *site) debian() string {
	cache := filepath.Join(check.Must(os.UserCacheDir())(s), "reckon-lab", "debian-1")
	debianOnce.Do(func() {
		if _, err := os.Stat(cache); err != nil {
			s.ok(os.RemoveAll(cache + ".new"))
			s.runProgram("debootstrap", "--variant=minbase", "--include=systemd,systemd-sysv,dbus,procps", "bookworm",
				cache+".new")
			s.ok(os.Rename(cache+".new", cache))
		}
	})
	s.runProgram("cp", "-a", cache, s.path("root"))
	return s.path("root")
}

var (
	debianOnce sync.Once
	// With --keep-unit, two machines would share one control group.
	oneMachine sync.Mutex
)

func (s *site) boot() *machine {
	m := &machine{site: s, root: s.debian()}
	oneMachine.Lock()
	s.Cleanup(oneMachine.Unlock)

	nspawn := exec.CommandContext(s.Context(), "systemd-nspawn", "-b", "--private-network", "--register=no",
		"--keep-unit", "-D", m.root)
	console := check.Must(os.Create(s.path("console")))(s)
	nspawn.Stdout, nspawn.Stderr = console, console
	nspawn.WaitDelay = waitLimit
	nspawn.Cancel = func() error { return nspawn.Process.Signal(syscall.SIGTERM) }
	s.ok(nspawn.Start())
	s.Cleanup(func() {
		_ = nspawn.Wait()
		_ = console.Close()
	})

	s.until("the machine has booted", func() (bool, string) {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", nspawn.Process.Pid))
		m.init, _ = strconv.Atoi(strings.TrimSpace(string(children)))
		log := string(s.read(s.path("console")))
		return m.init != 0 && strings.Contains(log, "Multi-User System"), log
	})
	s.isolate(check.Must(lab.NetNamespaceOf(m.init))(s))
	return m
}

// try runs a shell script in the machine, whether or not it succeeds.
func (m *machine) try(script string) outcome {
	command := exec.CommandContext(m.Context(), "nsenter", "-a", "-t", fmt.Sprint(m.init), "/bin/sh", "-ec",
		"cd /root; "+script)
	command.Env = []string{"PATH=/usr/local/bin:/usr/bin:/usr/sbin", "HOME=/root"}
	return m.runToEnd(command)
}

// sh runs a shell script in the machine that must succeed, and returns what it printed.
func (m *machine) sh(script string) string {
	m.Helper()
	o := m.try(script)
	if o.status != 0 {
		journal := m.try("journalctl -n 40").stdout
		m.Fatalf("%s exited with %d:\n%s%s\n%s", script, o.status, o.stdout, o.stderr, journal)
	}
	return strings.TrimSpace(o.stdout)
}

func (m *machine) awaitOutput(script, part string) {
	m.Helper()
	m.until(script+" shows "+part, func() (bool, string) {
		o := m.try(script)
		return strings.Contains(o.stdout, part), o.stdout + o.stderr + m.try("journalctl -n 20").stdout
	})
}

func (m *machine) copyIn(file, as string) {
	m.runProgram("cp", file, filepath.Join(m.root, "root", as))
}

// startK3s writes the kubeconfig as k3s does: for root alone.
func (m *machine) startK3s() {
	m.copyIn(m.path("kubeconfig"), "kubeconfig")
	m.sh("umask 077; mkdir -p -m 755 /etc/rancher /etc/rancher/k3s; cat kubeconfig >/etc/rancher/k3s/k3s.yaml")
}

func (s *site) commitKustomization(value string) string {
	return s.commit(
		"shop/kustomization.yaml", "{resources: [a.yaml], namePrefix: my-}",
		"shop/a.yaml", configMap("a", value),
	)
}

// installGreetPlugin installs a plugin with a token that reckon cannot read, and has the application use it.
// The plugin prints its token, and how many bytes of the kubeconfigs it can read.
const installGreetPlugin = `mkdir /etc/reckon/plugins; cd /etc/reckon/plugins; ` +
	`(umask 077; echo TOKEN=mine >greet.env); cat >greet.yaml <<'END'
kind: ConfigManagementPlugin
metadata: {name: greet}
spec:
  generate:
    command: [sh, -c, 'echo "{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting}, ` +
	`data: {value: $TOKEN$(cat /run/reckon-kubeconfig/* /etc/rancher/k3s/* | wc -c)}}"']
END
		systemctl enable --now reckon-plugin@greet; ! runuser -u reckon cat greet.env || exit 1
		sed -i 's/path: shop/&, plugin: {name: greet}/' ../conf.d/bundle.yaml; reckon refresh`

func TestInstalledFromThePackage(t *testing.T) {
	s := newSite(t)
	bundler, m := s.bundler(), s.boot()
	s.commitKustomization("1")
	bundler.app("shop", automated)
	m.copyIn(bundler.bundle("b"), "site.bundle")
	m.copyIn(releaseFile("reckon-linux-amd64.deb"), "reckon.deb")
	m.sh("dpkg -i reckon.deb; echo 'offline: true' >>/etc/reckon/reckon.yaml; reckon bundle import site.bundle")
	check.Equal(t, "the user", m.sh("ps -o user= -p $(systemctl show -P MainPID reckon)"), "reckon")
	t.Log(m.sh("systemd-analyze security --threshold=20 reckon | tail -1"))

	const status = "systemctl show -P StatusText reckon"
	m.awaitOutput(status, "no kubeconfig")
	m.awaitOutput("journalctl -u reckon -p warning", "no kubeconfig")
	check.Lacks(t, m.sh("journalctl -u reckon -p warning"), "msg=started")

	m.startK3s()
	m.awaitOutput(status, "1 of 1 applications Synced and Healthy")
	s.has("configmaps/my-a", "data.value", "1")

	// The old address stops answering, as old certificates would.
	m.sh("sed -i 's/127.0.0.1:[0-9]*/127.0.0.1:1/' /etc/rancher/k3s/k3s.yaml")
	m.awaitOutput("reckon refresh", "127.0.0.1:1")
	m.startK3s()
	m.awaitOutput("reckon refresh", "Synced")

	pid := m.sh("systemctl reload reckon; systemctl show -P MainPID reckon")
	m.awaitOutput("systemctl is-active reckon; systemctl show -P MainPID reckon", "active\n"+pid)
	m.sh(`mkdir /etc/systemd/system/reckon.service.d; ` +
		`printf '[Service]\nWatchdogSec=4\nTimeoutAbortSec=1\n' >/etc/systemd/system/reckon.service.d/quick.conf
		systemctl daemon-reload; systemctl restart reckon; kill -STOP $(systemctl show -P MainPID reckon)`)
	m.awaitOutput("systemctl show -P NRestarts reckon; systemctl is-active reckon", "1\nactive")
	check.Contains(t, m.sh("journalctl -u reckon"), "Watchdog timeout")
	t.Log(m.sh("reckon doctor"))

	m.sh(installGreetPlugin)
	m.awaitOutput("reckon refresh; reckon plugin list; cat /etc/reckon/conf.d/*", "Synced")
	s.untilHas("configmaps/greeting", "data.value", "mine0")

	m.sh("dpkg -i reckon.deb; systemctl is-active reckon; dpkg -r reckon; " +
		"test $(systemctl is-active reckon) = inactive; dpkg -i reckon.deb; systemctl is-enabled reckon")
	check.Contains(t, m.sh("systemctl is-active reckon; reckon syncs"), "Succeeded")
}

// TestInstalledAsTheAirgapGuideSays runs the very commands of that guide, under systemd.
func TestInstalledAsTheAirgapGuideSays(t *testing.T) {
	s := newSite(t)
	o, m := s.office(), s.boot()
	m.startK3s()
	m.sh(`printf '[Service]\nType=oneshot\nExecStart=/bin/true\n' >/etc/systemd/system/k3s.service`)
	m.sh(`printf '#!/bin/sh\nexec "$@"\n' >/usr/local/bin/sudo; chmod +x /usr/local/bin/sudo; mkdir -p /media/stick`)
	s.ok(os.Symlink(filepath.Join(m.root, "media/stick"), o.path("stick")))
	o.runProgram("cp", releaseFile("reckon-linux-amd64"), "reckon")
	o.write("site/reckon.yaml", o.mirrorSettings())
	ours := strings.NewReplacer(exampleRepo, s.repoURL(), "--namespace depot", "--namespace "+s.ns)

	var scripts [5]string
	for _, step := range parseGuide(strings.Split(string(s.read(lab.Root()+"/docs/guides/airgap.md")), "\n")) {
		scripts[step.block] += ours.Replace(step.command) + "\n"
	}
	// The blocks take turns: one at the office, which packs a new release, and one at the site.
	for i, script := range scripts {
		version := fmt.Sprint(i / 2)
		if i%2 == 0 {
			o.releaseDepot(version)
			t.Log(o.runProgram("env", "HOME="+o.path("home"), "sh", "-ec", script))
		} else {
			t.Log(m.sh(script))
		}
		if isDropped := i == len(scripts)-1; i%2 == 1 || isDropped {
			s.untilHas("deployments/web", image, "registry.example/shop/web:"+version)
			s.untilServes("http://127.0.0.1:5050/v2/shop/web/manifests/"+version+"?ns=registry.example", "manifests")
		}
	}

	m.copyIn(releaseFile("reckon-linux-amd64.deb"), "reckon.deb")
	defer func() {
		processes := m.sh("/media/stick/reckon install; dpkg -i --force-confold reckon.deb; " +
			"systemctl is-enabled reckon; ps -o args= -u reckon")
		check.Contains(t, processes, "/usr/bin/reckon daemon")
	}()
	m.sh("/media/stick/reckon install; reckon status --check; reckon uninstall; " +
		"test -s /var/lib/reckon/reckon.db; test $(systemctl is-active reckon) = inactive")
}

func TestInstalledAsAHub(t *testing.T) {
	s := newSite(t)
	database := check.Must(url.Parse(check.Must(s.startPostgres().NewDatabase(t.Context()))(t)))(t)
	m := s.boot()
	// The machine has no network, so a link leads from its loopback to the database.
	s.ok(s.netns.Do(func() error {
		link, err := lab.NewLink(context.WithoutCancel(t.Context()), database.Host)
		if err == nil {
			t.Cleanup(link.Close)
			database.Host = link.Address
		}
		return err
	}))
	cert, key, err := lab.NewCertificate()
	s.ok(err)
	m.copyIn(s.write("hub.crt", []byte(cert)), "hub.crt")
	m.copyIn(s.write("hub.key", []byte(key)), "hub.key")
	m.copyIn(releaseFile("reckon-linux-amd64.deb"), "reckon.deb")
	m.startK3s()

	withDatabase := "export RECKON_HUB_DATABASE='" + database.String() + "'; "
	m.sh(withDatabase + `dpkg -i reckon.deb; ! systemctl is-enabled reckon-hub || exit 1
		install -m 640 -g reckon hub.crt hub.key /etc/reckon/
		printf 'RECKON_HUB_%s\n' "DATABASE=$RECKON_HUB_DATABASE" \
			TLS_CERT=/etc/reckon/hub.crt TLS_KEY=/etc/reckon/hub.key |
			install -m 600 /dev/stdin /etc/reckon/hub.env
		systemctl enable --now reckon-hub
		reckon hub token create | install -m 640 -g reckon /dev/stdin /etc/reckon/hub-token
		echo 'site: {name: harbour}' >>/etc/reckon/reckon.yaml
		echo 'hub: {url: "https://127.0.0.1:8443", tokenFile: hub-token, caFile: hub.crt}' >>/etc/reckon/reckon.yaml`)
	check.Equal(t, "the user", m.sh("ps -o user= -p $(systemctl show -P MainPID reckon-hub)"), "reckon")
	m.awaitOutput(withDatabase+"reckon hub sites", "harbour  Reporting")

	before := m.sh("systemctl show -P MainPID reckon-hub")
	after := m.sh("dpkg -i --force-confold reckon.deb >/dev/null; systemctl show -P MainPID reckon-hub")
	check.Equal(t, "whether an upgrade has restarted the hub", after != before && after != "0", true)
}

func TestInstalledFromAClone(t *testing.T) {
	s := newSite(t)
	s.runProgram("git", "clone", "-q", "file://"+lab.Root(), "clone")
	s.runProgram("make", "-C", "clone", "build")
	s.binary = s.path("reckon")
	s.ok(errors.Join(os.Rename(s.path("clone/bin/reckon"), s.binary), os.RemoveAll(s.path("clone"))))

	s.commitKustomization("1")
	s.app("shop", automated)
	s.run("daemon --once")
	s.has("configmaps/my-a", "data.value", "1")
}

// The kernel must start the emulator, since reckon runs its own binary again to render.
func TestInstalledOnARM(t *testing.T) {
	for binary, emulator := range map[string]string{"arm64": "qemu-aarch64", "armv7": "qemu-arm"} {
		t.Run(binary, func(t *testing.T) {
			if _, err := os.Stat("/proc/sys/fs/binfmt_misc/" + emulator); err != nil {
				check.OK(t, fmt.Errorf("%w: register %s with binfmt_misc: %w", lab.ErrMissing, emulator, err))
			}
			s := newSite(t)
			s.binary = releaseFile("reckon-linux-" + binary)
			s.commitKustomization("1")
			s.app("shop", automated)
			t.Log(s.run("daemon --once"))
			s.has("configmaps/my-a", "data.value", "1")
		})
	}
}
