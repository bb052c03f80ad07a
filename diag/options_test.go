package diag_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/diag"
)

func TestWithoutHeapWalkRefusesTheWalk(t *testing.T) {
	d := newServer(t, diag.WithToken("secret"), diag.WithoutHeapWalk())
	if got := askWithToken(d, http.MethodGet, "/heap"); got.Code != http.StatusForbidden {
		t.Errorf("%d: %s", got.Code, got.Body)
	}
}

func TestUserPackagesReachAnswersAsImportPaths(t *testing.T) {
	d := newServer(t, diag.WithToken("secret"), diag.WithUserPackages(" corp.example/kit/... ", "corp.example/db/*"))
	got := askWithToken(d, http.MethodGet, "/goroutines?seconds=0.1&format=json").Body.String()
	if !strings.Contains(strings.Join(strings.Fields(got), ""), `["corp.example/kit","corp.example/db"]`) {
		t.Errorf("the answer lacks the packages: %.600s", got)
	}
	if _, err := diag.New(diag.WithUserPackages("a.example/b,a.example/c")); err == nil || !strings.Contains(err.Error(), "one import path") {
		t.Errorf("two paths in one argument gave %v", err)
	}
}
