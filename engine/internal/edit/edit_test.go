package edit

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/test/check"
)

// No test connects to this address.
const repoURL = "https://git.invalid/site.git"

func application(name string) string {
	return fmt.Sprintf(`---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: %s}
spec: {source: {repoURL: %q, path: .}, destination: {name: in-cluster}}
`, name, repoURL)
}

// configFolder returns a configuration folder whose conf.d has one file, or none if content is empty.
func configFolder(t *testing.T, name, content string) string {
	t.Helper()
	dir := t.TempDir()
	if content != "" {
		check.OK(t, writeFile(filepath.Join(config.Folder(dir), name), []byte(content), 0o644))
	}
	return dir
}

func TestAnApplicationIsAddedAndRemoved(t *testing.T) {
	dir := t.TempDir()
	app := App{Name: "shop", Repo: repoURL, Path: "shop", Revision: "main", Namespace: "shop", Auto: true}
	file := check.Must(AddApp(dir, app))(t)
	check.Contains(t, string(check.Must(os.ReadFile(file))(t)), "selfHeal: true", "CreateNamespace=true")
	check.Equal(t, "the applications", config.Load(dir).Names(), []string{"shop"})

	check.Equal(t, "the removed file", check.Must(RemoveApp(dir, "shop"))(t), file)
	check.Equal(t, "the file of an unknown application", check.Must(RemoveApp(dir, "shop"))(t), "")
}

func TestAddAppRefuses(t *testing.T) {
	dir := configFolder(t, "other.yaml", application("shop"))
	tests := map[string]App{
		"is not a valid name":   {Name: "Till", Repo: repoURL},
		"is already defined":    {Name: "shop", Repo: repoURL},
		"already exists":        {Name: "other", Repo: repoURL},
		"holds credentials":     {Name: "till", Repo: "https://me:hunter22@git.invalid/site.git"},
		"leaves the repository": {Name: "till", Repo: repoURL, Path: "../till"},
	}
	for want, app := range tests {
		_, err := AddApp(dir, app)
		check.Fails(t, err, want)
		check.Lacks(t, err.Error(), "hunter22")
	}
	check.Equal(t, "the applications", config.Load(dir).Names(), []string{"shop"})
}

func TestAFileWithOtherObjectsIsNotRemoved(t *testing.T) {
	dir := configFolder(t, "both.yaml", application("shop")+application("till"))
	_, err := RemoveApp(dir, "till")
	check.Fails(t, err, "defines other objects too", "till, at line 7", "run this command again")
	check.Lacks(t, err.Error(), "--cascade")
}

func TestAnApplicationInAListIsFoundByItsOwnLine(t *testing.T) {
	const item = "- {apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: %s}}\n"
	list := "apiVersion: v1\nkind: List\nitems:\n" + fmt.Sprintf(item, "shop") + fmt.Sprintf(item, "till")
	_, err := RemoveApp(configFolder(t, "list.yaml", list), "till")
	check.Fails(t, err, "till, at line 5")
}

func TestAddRepoChecksItsFlagsBeforeItConnects(t *testing.T) {
	dir := configFolder(t, "blank.txt", " \r\n")
	// The repository is a folder of the test's own, so that nothing is contacted even if a check is missing.
	tests := map[string]Repo{
		"are for SSH":        {URL: dir, SSHKeyFile: "key"},
		"blank.txt is empty": {URL: dir, TokenFile: filepath.Join(config.Folder(dir), "blank.txt")},
		"--ca-file: open":    {URL: dir, CAFile: filepath.Join(dir, "absent")},
	}
	for want, repo := range tests {
		_, err := AddRepo(t.Context(), dir, repo)
		check.Fails(t, err, want)
	}
}

func TestPlanAdoption(t *testing.T) {
	const shopIsLeftOut = "left out: [shop]"
	tests := map[string]struct {
		file, content string
		requested     bool
		want          string
	}{
		"an empty node adopts":             {"", "", false, "adopted"},
		"a node in use does not":           {"a.yaml", application("till"), false, shopIsLeftOut},
		"a broken file is not empty":       {"a.yaml", "{", false, shopIsLeftOut},
		"a known application is not new":   {"a.yaml", application("shop"), false, "left out: []"},
		"a request adds to the node":       {"a.yaml", application("till"), true, "adopted"},
		"a request replaces bundle.yaml":   {"bundle.yaml", application("shop"), true, "adopted"},
		"a request replaces no other file": {"a.yaml", application("shop"), true, "shop is defined in"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			dir := configFolder(t, tt.file, tt.content)
			adoption, err := PlanAdoption(dir, "", []byte(application("shop")), tt.requested)
			switch {
			case err != nil:
				check.Fails(t, err, tt.want)
			case adoption.File == "":
				check.Equal(t, "the outcome", fmt.Sprint("left out: ", adoption.New), tt.want)
			default:
				check.Equal(t, "the outcome", "adopted", tt.want)
				check.OK(t, adoption.Apply())
				check.Equal(t, "the file of shop", config.Load(dir).App("shop").File, adoption.File)
			}
		})
	}
}

func TestABundleBringsOnlyWhatCreateWouldPack(t *testing.T) {
	const secret = "{kind: Secret, metadata: {name: s, labels: {argocd.argoproj.io/secret-type: %s}}}"
	tests := map[string]string{
		"{kind: Secret, metadata: {name: argocd-secret}}":          "it defines plugins or Secrets",
		fmt.Sprintf(secret, "repository"):                          "it defines the Secret s",
		fmt.Sprintf(secret, "cluster"):                             "it defines the Secret s",
		"{kind: SyncTarget, metadata: {name: east}}":               "it defines the SyncTarget east",
		"{kind: ConfigMap, metadata: {name: argocd-tls-certs-cm}}": "it defines the ConfigMap",
	}
	for object, want := range tests {
		_, err := PlanAdoption(t.TempDir(), "", []byte(application("shop")+"---\n"+object), true)
		check.Fails(t, err, want)
	}

	_, err := PlanAdoption(t.TempDir(), "", []byte("{kind: ConfigMap, metadata: {name: argocd-cm}}"), true)
	check.OK(t, err)
}
