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

// readmeBlock returns the README's first code block that holds marker.
func readmeBlock(t *testing.T, marker string) string {
	t.Helper()
	return codeBlock(t, "README.md", marker)
}

func codeBlock(t *testing.T, page, marker string) string {
	t.Helper()
	text, err := os.ReadFile("../../" + page)
	for _, block := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		if strings.Contains(block[1], marker) {
			return block[1]
		}
	}
	t.Fatalf("%s has no block with %q (%v)", page, marker, err)
	return ""
}

// outsideEnv commits the checkout to a new repository, and returns the environment of a
// user who has that as $CLONE and $GIT_URL. It has what the modules named depend on.
func outsideEnv(t *testing.T, modules ...string) []string {
	repository := t.TempDir()
	run(t, "../..", []string{"TO=" + repository}, "bash", "-euc", `
		git ls-files -co --exclude-standard -z | tar -c --null --ignore-failed-read -T - | tar -x -C "$TO"
		cd "$TO"; git init -qb main; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm snapshot`)
	// The module cache serves as the proxy, and tidying needs more than building does.
	for _, module := range modules {
		run(t, "../../"+module, nil, "bash", "-euc", "go mod download; go mod tidy -diff")
	}
	downloads := strings.TrimSpace(run(t, ".", nil, "go", "env", "GOMODCACHE")) + "/cache/download"
	// The snapshot must stay out of the user's own module cache and git settings.
	home := t.TempDir()
	return []string{
		"CLONE=" + repository, "GIT_URL=file://" + repository, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL=" + home + "/gitconfig",
		"GOMODCACHE=" + home + "/mod", "GOFLAGS=-modcacherw " + os.Getenv("GOFLAGS"), "GOPROXY=file://" + downloads, "GOSUMDB=off",
	}
}

var ways = map[string]string{"from a clone": "$CLONE", "from a git URL": "$GIT_URL"}

// A new module, far from the checkout, follows the README to the letter.
func TestInstallingByTheReadme(t *testing.T) {
	env := outsideEnv(t, ".")
	for name, marker := range ways {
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

const integratedProgram = `package main

import (
	"fmt"

	"github.com/diagpipe/diagpipe/contrib/diagfasthttp"
	"github.com/diagpipe/diagpipe/contrib/diaggrpc"
	"github.com/diagpipe/diagpipe/contrib/diagotel"
	"github.com/diagpipe/diagpipe/contrib/diagpgx"
	"github.com/diagpipe/diagpipe/contrib/diagredis"
	"github.com/diagpipe/diagpipe/contrib/diagzap"
	"github.com/diagpipe/diagpipe/diag/diagsql"
)

func main() {
	diagfasthttp.Middleware(nil)
	fmt.Printf("%T %T %T %T %T %T", diaggrpc.ServerHandler(), diagotel.TracerProvider(nil), diagpgx.Tracer(), diagredis.Hook(), diagzap.Core(nil), diagsql.RecordValues())
}
`

// An integration's own replace directive does not reach the module that requires it.
func TestInstallingTheIntegrations(t *testing.T) {
	env := outsideEnv(t, "contrib/diagfasthttp", "contrib/diaggrpc", "contrib/diagotel", "contrib/diagpgx", "contrib/diagredis", "contrib/diagzap", "examples/bookshop")
	for name, marker := range ways {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			writeFile(t, filepath.Join(dir, "main.go"), integratedProgram)
			run(t, dir, env, "bash", "-euc", "go mod init example.com/service\n"+codeBlock(t, "docs/integrations.md", marker))
			// What a team does next must work too.
			run(t, dir, env, "bash", "-euc", "go mod tidy; go mod graph; go mod vendor; rm -r vendor; go list -deps .")
			if testing.Short() {
				t.Skip("-short does not compile the libraries")
			}
			if out := run(t, dir, env, "go", "run", "-ldflags=-w", "."); len(regexp.MustCompile(`diag\w+\.`).FindAllString(out, -1)) != 6 {
				t.Errorf("the program printed %s", out)
			}
		})
	}
}
