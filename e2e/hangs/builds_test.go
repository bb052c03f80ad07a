//go:build linux

package hangs

import (
	"os"
	"os/exec"
	"slices"
	"testing"
)

// The reader follows machine code, so its planted hangs are run in each way of building. A plain
// "go test" is the stripped build, and CI's run with -race another.
// The flags are those of e2e/hosts, so that both share compiled packages.
func TestPlantedHangsInEachBuild(t *testing.T) {
	for name, v := range map[string]struct{ env, flags []string }{
		"with symbols":  {nil, []string{"-ldflags=-s=false"}},
		"pie":           {nil, []string{"-buildmode=pie", "-trimpath"}},
		"not optimized": {nil, []string{"-gcflags=all=-N -l"}},
		"Go 1.27":       {[]string{"GOTOOLCHAIN=go1.27.3"}, nil},
		"arm64":         {[]string{"GOARCH=arm64", "CGO_ENABLED=0"}, []string{"-exec=qemu-aarch64"}},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath("qemu-aarch64"); err != nil && name == "arm64" && os.Getenv("CI") == "" {
				t.Skip(err)
			}
			cmd := exec.CommandContext(t.Context(), "go", slices.Concat([]string{"test", "-C", "../..", "-vet=off", "-failfast"}, v.flags, []string{"./internal/provider/gowaits"})...)
			cmd.Env = append(os.Environ(), v.env...)
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v: %v\n%s", cmd.Args, err, out)
			}
		})
	}
}
