//go:build !race

package diaghttp

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/serve/config"
)

// residentBytes reads a line of /proc/self/status: VmRSS is now, and VmHWM the peak.
func residentBytes(t *testing.T, key string) int64 {
	status, err := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), key+":")
	var kiB int64
	if _, scanErr := fmt.Sscan(rest, &kiB); err != nil || scanErr != nil {
		t.Skip("resident memory cannot be read:", err, scanErr)
	}
	return kiB << 10
}

func TestResidentMemoryStaysNearTheLimit(t *testing.T) {
	// A process of its own has no heap left over from other tests to grow into unseen.
	const child = "DIAG_TEST_MEMORY_CHILD"
	if os.Getenv(child) == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), child+"=1")
		out, err := cmd.CombinedOutput()
		t.Logf("%s", out)
		if err != nil {
			t.Fatal(err)
		}
		return
	}

	const limit = 128 << 20
	h := newHarness(t, func(cfg *config.Server) { cfg.MemoryLimit = limit })
	h.get("/info").want(200)
	before := residentBytes(t, "VmRSS")

	formats := []string{"/events", "/trace?format=nettrace", "/trace?format=chrome"}
	var sessions []string
	for range pipe.Slots {
		session := h.start("providers=Shop")
		h.raw("GET /debug/diag" + session + "/events HTTP/1.1\r\nHost: localhost\r\n\r\n") // never read
		sessions = append(sessions, session)
	}
	sku := strings.Repeat("x", 1000)
	for i := range 20_000 { // ten times the limit, over all sessions
		orderPlaced.Write(order{ID: int64(i), SKU: sku})
		if i%100 == 0 {
			for _, session := range h.server.store.List() {
				session.Status() // collects, so that the logs fill and not just the buffers
			}
		}
	}
	for i, session := range sessions {
		h.raw("GET /debug/diag" + session + formats[i%len(formats)] + " HTTP/1.1\r\nHost: localhost\r\n\r\n")
		h.get(session + "/trace?format=pprof&mode=events").want(200)
	}

	grown := residentBytes(t, "VmHWM") - before
	t.Logf("resident memory grew by %.2f of the limit", float64(grown)/limit)
	if grown > limit*6/5 || grown < limit/2 {
		t.Errorf("it must reach half of the limit, to show that the flood worked, and stay within 1.2 of it")
	}
}
