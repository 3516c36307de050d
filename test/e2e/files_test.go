package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// utf16Of returns a function that encodes a file as Windows does, with a byte-order mark and CRLF.
func utf16Of(order binary.AppendByteOrder) func(string) string {
	return func(text string) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + crlf(text))) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

// messyEncodings holds the ways in which an editor may save a file.
var messyEncodings = map[string]func(string) string{
	"a byte-order mark": func(text string) string { return "\ufeff" + text },
	"CRLF":              crlf,
	"CR":                func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
	"UTF-16LE":          utf16Of(binary.LittleEndian),
	"UTF-16BE":          utf16Of(binary.BigEndian),
	"no last newline":   strings.TrimSpace,
	"comments alone": func(text string) string {
		return "# Étagère\n---\n# nothing\n---\n" + text + "---\n# the end\n"
	},
}

// messyFiles holds a plain, a Kustomize and a Helm application. They use accents, anchors and merge keys.
func messyFiles() map[string]string {
	merged := func(name string) string {
		return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name +
			"\n  annotations: &common\n    value: |\n      café\n      thé\ndata:\n  <<: *common\n  other: x\n"
	}
	const patch = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: kustomize\ndata:\n  other: patched\n"
	template := strings.Replace(merged("helm"), "other: x", "other: {{ .Values.used.other }}", 1)
	return map[string]string{
		"plain/thé vert.yaml":          merged("plain"),
		"plain/vide.yaml":              "# nothing yet\n",
		"kustomize/kustomization.yaml": "resources:\n- thé vert.yaml\npatches:\n- path: patch.yaml\n",
		"kustomize/thé vert.yaml":      documents(configMap("first", "1"), merged("kustomize")),
		"kustomize/patch.yaml":         patch,
		"helm/Chart.yaml":              "apiVersion: v2\nname: helm\nversion: 1.0.0\n",
		"helm/values.yaml":             "base: &base\n  other: valued\nused:\n  <<: *base\n",
		"helm/templates/thé vert.yaml": template,
	}
}

func TestMessyFilesSyncAsCleanOnesDo(t *testing.T) {
	t.Parallel()
	const folder = "caisse n°2/étagère"
	for name, save := range messyEncodings {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			var commit []string
			for file, text := range messyFiles() {
				commit = append(commit, folder+"/"+file, save(text))
			}
			s.commit(commit...)
			s.configure("reckon.yaml", save("schedules:\n  git: &hourly \"@every 1h\"\n  cluster: *hourly\n"))
			for _, app := range []string{"plain", "kustomize", "helm"} {
				definition := s.application(app, s.source(folder+"/"+app), "syncPolicy: "+automated)
				s.configure("conf.d/mes applis/é "+app+".yaml", save(definition))
			}

			s.run("validate")
			s.run("daemon --once")
			check.Equal(t, "the cluster", s.configMaps(), map[string]string{
				"first":     "1",
				"plain":     "café\nthé\n",
				"kustomize": "café\nthé\n",
				"helm":      "café\nthé\n",
			})
			s.has("configmaps/kustomize", "data.other", "patched")
			s.has("configmaps/helm", "data.other", "valued")
		})
	}
}

// chartBomb is a small archive that holds 200 MiB.
func chartBomb(s *site) string {
	var archive bytes.Buffer
	packed := check.Must(gzip.NewWriterLevel(&archive, gzip.BestSpeed))(s)
	zeros := make([]byte, 4<<20)
	files := tar.NewWriter(packed)
	for i := range 50 {
		s.ok(files.WriteHeader(&tar.Header{Name: fmt.Sprint("bomb/files/", i), Size: int64(len(zeros)), Mode: 0o644}))
		check.Must(files.Write(zeros))(s)
	}
	s.ok(errors.Join(files.Close(), packed.Close()))
	return archive.String()
}

// aliasBomb is YAML whose aliases multiply nine times over, as in the "billion laughs".
func aliasBomb() string {
	text := "a0: &a0 " + strings.Repeat("x", 1<<16) + "\n"
	for i := range 9 {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprint("*a", i, ", "), 9))
	}
	return text
}

func deeplyNested() string {
	return configMap("a", "1") + "deep: " + strings.Repeat("[", 500) + strings.Repeat("]", 500)
}

// limitCase is a commit that exceeds a limit, and a part of the error that it must cause.
type limitCase struct {
	files []string
	says  string
}

func limitCases(s *site) []limitCase {
	const chart = "{apiVersion: v2, name: shop, version: 1.0.0}"
	const tooManyAliases = "aliases expand to over 16 MiB"
	withAliases := configMap("a", "1") + aliasBomb()
	return []limitCase{
		{files: []string{"shop/big.yaml", strings.Repeat("# padding\n", 33<<20/10)}, says: "32 MiB"},
		{files: []string{"shop/many.yaml", configMaps("a", 10001)}, says: "10000 objects"},
		{files: []string{"shop/deep.yaml", deeplyNested()}, says: "nested over 200 levels"},
		{files: []string{"shop/laughs.yaml", withAliases}, says: tooManyAliases},
		{
			files: []string{"shop/laughs.yaml", withAliases, "shop/kustomization.yaml", "resources: [laughs.yaml]"},
			says:  tooManyAliases,
		},
		{files: []string{"shop/values.yaml", aliasBomb(), "shop/Chart.yaml", chart}, says: tooManyAliases},
		{
			files: []string{"shop/charts/bomb-1.0.0.tgz", chartBomb(s), "shop/Chart.yaml", chart},
			says:  "larger than the maximum",
		},
		{files: []string{"elsewhere/film.bin", string(make([]byte, 129<<20))}, says: "a file of over 128 MiB"},
	}
}

func TestLimits(t *testing.T) {
	s := newSite(t)
	s.commit("shop/kept.yaml", configMap("kept", "1"))
	s.app("shop", automated)
	s.run("daemon --once")

	const memoryCap = 256 << 20
	for _, tt := range limitCases(s) {
		s.ok(os.RemoveAll(s.path("git/repo/shop")))
		s.commit(tt.files...)
		d := s.start()
		status := s.await("shop", "is refused for "+tt.files[0], func(st model.Status) bool {
			return strings.Contains(st.Error, tt.says)
		})
		check.Equal(t, "sync", status.Sync, model.SyncUnknown)
		if peak := d.peakMemory(); peak > memoryCap {
			t.Errorf("%s took %d MiB", tt.files[0], peak>>20)
		}
		d.stop()
	}
	check.Equal(t, "the cluster", s.configMaps(), map[string]string{"kept": "1"})

	settings := map[string]string{
		"16 MiB":         strings.Repeat("#", 17<<20),
		"aliases expand": aliasBomb(),
		"nested over":    deeplyNested(),
	}
	for says, text := range settings {
		s.configure("conf.d/odd.yaml", text)
		o := s.exits(1, "validate")
		check.Contains(t, o.stdout+o.stderr, "odd.yaml", says)
	}
}

// peakMemory is the most that the daemon, or any worker that it still has, has held.
func (d *daemon) peakMemory() (peak int) {
	pids := []string{fmt.Sprint(d.process.Process.Pid)}
	// A thread or a worker may end at any moment, and its files in /proc then read as empty.
	for _, file := range check.Must(filepath.Glob("/proc/" + pids[0] + "/task/*/children"))(d) {
		children, _ := os.ReadFile(file)
		pids = append(pids, strings.Fields(string(children))...)
	}
	for _, pid := range pids {
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
			peak = max(peak, check.Must(strconv.Atoi(strings.Fields(rest)[0]))(d)<<10)
		}
	}
	return peak
}
