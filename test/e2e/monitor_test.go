package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func (s *site) freeAddress() string { return check.Must(lab.FreeAddresses(s.Context(), 1))(s)[0] }

// fetch returns the body of an answer, or the error.
func (s *site) fetch(address string) string {
	request := check.Must(http.NewRequestWithContext(s.Context(), http.MethodGet, address, nil))(s)
	client := &http.Client{Transport: &http.Transport{DialContext: s.netns.Dial, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	return string(check.Must(io.ReadAll(response.Body))(s))
}

func (s *site) untilServes(address, part string) (body string) {
	s.Helper()
	s.until(address+" has "+part, func() (bool, string) {
		body = s.fetch(address)
		return strings.Contains(body, part), body
	})
	return body
}

// background runs a server until the test ends.
func (s *site) background(program string, arguments ...string) {
	command := &exec.Cmd{
		Path:        program,
		Args:        append([]string{program}, arguments...),
		Dir:         s.dir,
		Env:         []string{"HOME=" + s.dir},
		SysProcAttr: lab.KillWithParent(),
	}
	s.ok(s.netns.Do(command.Start))
	s.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
}

// prometheus starts a real Prometheus that scrapes an address five times a second, and returns its URL.
func (s *site) prometheus(target string, rules ...string) string {
	const config = "{global: {scrape_interval: 200ms, evaluation_interval: 1s}, rule_files: [%s],\n" +
		"  scrape_configs: [{job_name: reckon, static_configs: [{targets: [%q]}]}]}"
	return s.prometheusWith(fmt.Sprintf(config, strings.Join(rules, ", "), target))
}

// prometheusWith starts a real Prometheus with a configuration, and returns its URL.
func (s *site) prometheusWith(config string) string {
	address := s.freeAddress()
	s.write("prometheus.yaml", []byte(config))

	program := check.Must(lab.Prometheus.Find(s.Context()))(s)["prometheus"]
	s.background(program, "--config.file=prometheus.yaml", "--web.listen-address="+address)
	s.untilServes("http://"+address+"/-/ready", "Ready")
	return "http://" + address
}

func TestPrometheusScrapesTheNodeAndAlerts(t *testing.T) {
	s := newSite(t)
	address := s.freeAddress()
	rules := filepath.Join(lab.Root(), "examples/alerts.yaml")
	s.configure("reckon.yaml", fmt.Sprintf("metrics: {listen: %q}", address))
	sha := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", `{automated: {}}`)
	s.start()
	s.awaitGood("shop", sha)

	s.edit("configmaps/a", "data: {value: edited}")
	s.untilServes("http://"+address+"/healthz", "ok")
	s.untilServes(s.prometheus(address, rules)+"/api/v1/alerts", "ReckonOutOfSync")

	metrics := s.fetch("http://" + address + "/metrics")
	check.Contains(t, metrics,
		`reckon_app_open_drift{app="shop"} 1`,
		`reckon_app_health_status{app="shop",status="Healthy"} 1`,
		`reckon_app_syncs_total{app="shop",phase="Succeeded",trigger="auto"} 1`,
		"reckon_comparison_duration_seconds_sum",
	)
	if !regexp.MustCompile(`reckon_fetched_bytes_total\S+ [1-9]`).MatchString(metrics) {
		t.Fatalf("no bytes were counted:\n%s", metrics)
	}

	usedByAlerts := regexp.MustCompile(`reckon_\w+`).FindAllString(string(s.read(rules)), -1)
	check.Contains(t, metrics+"reckon_app_condition", usedByAlerts...)
	problems := check.Must(promlint.New(strings.NewReader(metrics)).Lint())(t)
	check.Equal(t, "what breaks the conventions", problems, nil)
}

func TestNotificationsWaitForTheLinkAcrossARestart(t *testing.T) {
	s := newSite(t)
	var up atomic.Bool
	delivered := make(chan string, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var change model.Change
		err := json.NewDecoder(r.Body).Decode(&change)
		if err != nil || !up.Load() || r.Header.Get("Authorization") != "Bearer hunter22" {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		delivered <- fmt.Sprint(change.App, " ", change.Sync)
	}))
	defer receiver.Close()

	tokenFile := s.write("token", []byte("hunter22\n"))
	s.configure("reckon.yaml",
		fmt.Sprintf("notifications: [{url: %q, tokenFile: %q}]", receiver.URL+"/marker", tokenFile))
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", observeOnly)

	d := s.start()
	s.awaitSync("shop", model.OutOfSync)
	s.run("sync shop")
	s.run("refresh")
	d.awaitLog("notifications are queued")
	d.stop()
	check.Lacks(t, d.log()+s.sql(".dump"), "marker", "hunter22")

	up.Store(true)
	s.start()
	s.git.Intercept(lab.Down)
	s.run("refresh")
	s.until("all are delivered", func() (bool, string) { return len(delivered) >= 3, fmt.Sprint(len(delivered)) })
	changes := []string{<-delivered, <-delivered, <-delivered}
	check.Equal(t, "what was told", changes, []string{"shop OutOfSync", "shop Synced", "shop Unknown"})
}

func TestSystemdIsToldAndItsWatchdogFedThroughAnOutage(t *testing.T) {
	s := newSite(t)
	socket := check.Must(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: s.path("notify")}))(t)
	defer socket.Close()
	awaitMessage := func(want string) {
		t.Helper()
		s.ok(socket.SetReadDeadline(time.Now().Add(waitLimit)))
		message := make([]byte, 1024)
		for {
			n := check.Must(socket.Read(message))(t)
			if strings.Contains(string(message[:n]), want) {
				return
			}
		}
	}

	s.env = append(s.env, "NOTIFY_SOCKET="+s.path("notify"), "WATCHDOG_USEC=2000000")
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	link := s.throughLink()
	s.start()
	awaitMessage("READY=1")
	awaitMessage("STATUS=1 of 1 applications Synced and Healthy")

	link.LeadTo("")
	s.git.Intercept(lab.Down)
	s.run("refresh")
	awaitMessage("shop is Unknown")
	awaitMessage("WATCHDOG=1")
}
