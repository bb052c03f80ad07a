package auto_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	_ "github.com/diagpipe/diagpipe/diag/auto"
	"github.com/diagpipe/diagpipe/internal/serve/socket"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

func TestTheServiceIsRefusedAndNoGoroutineStays(t *testing.T) {
	atRest := leaktest.Take()
	for id := range atRest {
		if !strings.HasPrefix(id, "descriptor") {
			delete(atRest, id) // so that what the import started counts too
		}
	}
	self, err := socket.Find(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return self.Dial(ctx, "")
	}}}
	for range 2 {
		resp, err := client.Get("http://localhost/debug/diag/info")
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		if resp.StatusCode != http.StatusForbidden || !strings.Contains(string(body), "the service itself") {
			t.Errorf("got %s: %s", resp.Status, body)
		}
		if left := atRest.Wait(30 * time.Second); len(left) > 0 {
			t.Fatalf("these stay:\n%s", strings.Join(left, "\n\n"))
		}
	}
}
