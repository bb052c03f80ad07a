package diag_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/store/file"
)

func folderWithDeath(t *testing.T) string {
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS("../testdata/1-blackbox/judged")); err != nil {
		t.Fatal(err)
	}
	return folder
}

func askWithToken(d *diag.Server, method, path string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, "/debug/diag"+path, nil)
	r.Header.Set("Authorization", "Bearer secret")
	d.ServeHTTP(w, r)
	return w
}

func TestCaptureHandlerGetsADeath(t *testing.T) {
	got := make(chan diag.Capture)
	d := diag.Mount(http.NewServeMux(), diag.WithToken("secret"), diag.WithBlackBox(folderWithDeath(t)),
		diag.WithCaptureHandler(func(context.Context, diag.Capture) { panic("a handler's own fault") }),
		diag.WithCaptureHandler(func(_ context.Context, c diag.Capture) { got <- c }))
	defer d.Close()
	c := <-got
	if !c.Death || c.TraceID != "4bf92f3577b34da6a3ce929d0e0e4736" || c.Findings[0].Kind != "death" || !strings.Contains(c.Findings[0].Summary, "GET /panic") {
		t.Errorf("got %+v", c)
	}
	body, err := c.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer body.Close()
	src, err := file.Load("upload", body)
	var carried bool
	if err == nil {
		_, err = event.Scan(t.Context(), src, event.ReadOptions{}, func(r *event.Record) {
			_, ok := death.Read(r)
			carried = carried || ok
		})
	}
	if err != nil || !carried {
		t.Errorf("the file has no death: %v", err)
	}

	if w := askWithToken(d, http.MethodDelete, "/captures/"+c.ID); w.Code != http.StatusNoContent {
		t.Errorf("DELETE gave %d %s", w.Code, w.Body)
	}
	var list struct{ Captures []any }
	if _, err := c.Open(); err == nil || json.Unmarshal(askWithToken(d, http.MethodGet, "/captures").Body.Bytes(), &list) != nil || len(list.Captures) != 0 {
		t.Errorf("it is still there: %v", list)
	}
}

func TestStuckCaptureHandlerLosesNoDeath(t *testing.T) {
	folder, entered, release := folderWithDeath(t), make(chan context.Context), make(chan struct{})
	defer close(release)
	d := diag.Mount(http.NewServeMux(), diag.WithBlackBox(folder), diag.WithCaptureHandler(func(ctx context.Context, _ diag.Capture) {
		entered <- ctx
		<-release
	}))
	ctx := <-entered
	if err := d.Close(); err != nil || ctx.Err() == nil {
		t.Fatalf("Close gave %v, and the handler's context %v", err, ctx.Err())
	}
	defer diag.Mount(http.NewServeMux(), diag.WithBlackBox(folder), diag.WithCaptureHandler(func(ctx context.Context, _ diag.Capture) { entered <- ctx })).Close()
	<-entered
}

func TestBlackBoxInABadFolderLeavesTheServerWorking(t *testing.T) {
	notFolder := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(notFolder, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("DIAG_BLACKBOX", notFolder)
	d, err := diag.New(diag.WithToken("secret"))
	if err != nil {
		t.Fatal(err)
	}
	if w := askWithToken(d, http.MethodGet, "/captures"); w.Code != http.StatusOK || d.Close() != nil {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}
