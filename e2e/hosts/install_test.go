//go:build linux

package hosts

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// readmeBlock returns the README's one code block that holds marker.
func readmeBlock(t *testing.T, marker string) string {
	t.Helper()
	readme, err := os.ReadFile("../../README.md")
	for _, block := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(readme), -1) {
		if strings.Contains(block[1], marker) {
			return block[1]
		}
	}
	t.Fatalf("the README has no block with %q (%v)", marker, err)
	return ""
}

// A new module, far from the checkout, follows the README to the letter.
func TestInstallingByTheReadme(t *testing.T) {
	repository := t.TempDir()
	run(t, "../..", []string{"TO=" + repository}, "bash", "-euc", `
		git ls-files -co --exclude-standard -z | tar -c --null --ignore-failed-read -T - | tar -x -C "$TO"
		cd "$TO"; git init -qb main; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm snapshot`)
	// The module cache serves as the proxy, and tidying needs more than building does.
	run(t, "../..", nil, "bash", "-euc", "go mod download; go mod tidy -diff")
	downloads := strings.TrimSpace(run(t, ".", nil, "go", "env", "GOMODCACHE")) + "/cache/download"
	// The snapshot must stay out of the user's own module cache and git settings.
	home := t.TempDir()
	env := []string{
		"CLONE=" + repository, "GIT_URL=file://" + repository, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL=" + home + "/gitconfig",
		"GOMODCACHE=" + home + "/mod", "GOFLAGS=-modcacherw " + os.Getenv("GOFLAGS"), "GOPROXY=file://" + downloads, "GOSUMDB=off",
	}

	for name, marker := range map[string]string{"from a clone": "$CLONE", "from a git URL": "$GIT_URL"} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && marker == "$CLONE" {
				t.Skip("-short installs only from a git URL")
			}
			dir, addr := t.TempDir(), freeAddress(t)
			env := append(env, "GOBIN="+dir, "PATH="+dir+":"+os.Getenv("PATH"), "PPROF_TMPDIR="+dir)
			here := strings.NewReplacer("localhost:8080", addr)
			writeFile(t, filepath.Join(dir, "main.go"), here.Replace(readmeBlock(t, "package main")))
			run(t, dir, env, "bash", "-euc", "go mod init example.com/service\n"+readmeBlock(t, marker)+"go build -o service .")
			startProcess(t, exec.Command(filepath.Join(dir, "service")), addr)

			var traffic sync.WaitGroup
			t.Cleanup(traffic.Wait)
			traffic.Go(func() {
				for ; t.Context().Err() == nil; time.Sleep(2 * time.Millisecond) {
					if response, err := http.Head("http://" + addr + "/hello"); err == nil {
						response.Body.Close()
					}
				}
			})
			out := run(t, dir, env, "bash", "-euc", here.Replace(readmeBlock(t, "diagpipe collect")))
			for _, want := range []string{`"event":"Request"`, `"greeting"`, `"event":"End"`, "/hello #", "Type: cpu", "service.nettrace"} {
				if !strings.Contains(out, want) {
					t.Errorf("the README's commands never printed %s; they end in:\n%s", want, out[max(len(out)-3000, 0):])
				}
			}
		})
	}
}
