package diag_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/diagpipe/diagpipe/diag"
)

func ExampleWithBlackBox() {
	mux := http.NewServeMux()
	d := diag.Mount(mux, diag.WithBlackBox("/var/lib/shop/blackbox"))
	defer d.Close() // without it, a normal exit counts as a death
	log.Print(http.ListenAndServe("localhost:8080", diag.Middleware(mux)))
}

// failOnce serves one request that fails, under a trigger on such requests, and waits for the handler.
func failOnce(handler diag.Option, handled <-chan struct{}) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /checkout", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	d := diag.Mount(mux, handler, diag.WithTrigger(diag.Trigger{Providers: "@request", When: "go.http/Request status >= 500", After: -1}))
	defer d.Close()

	request := httptest.NewRequest(http.MethodPost, "/checkout", nil)
	request.Header.Set("Traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")
	diag.Middleware(mux).ServeHTTP(httptest.NewRecorder(), request)
	<-handled
}

// A log record for each finding reaches whatever already collects the service's logs.
func ExampleWithCaptureHandler_slog() {
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == "capture" || a.Key == "summary" {
			return slog.Attr{} // they differ from run to run
		}
		return a
	}}))
	handled := make(chan struct{})

	failOnce(diag.WithCaptureHandler(func(ctx context.Context, c diag.Capture) {
		defer close(handled)
		for _, f := range c.Findings {
			logger.ErrorContext(ctx, "diagnosis", "capture", c.ID, "death", c.Death, "trace_id", c.TraceID, "kind", f.Kind, "summary", f.Summary)
		}
	}), handled)
	// Output: level=ERROR msg=diagnosis death=false trace_id=4bf92f3577b34da6a3ce929d0e0e4736 kind=errors
}

// The file outlives the machine once it is in a bucket, or on any server that takes a PUT.
func ExampleWithCaptureHandler_upload() {
	bucket := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		file, _ := io.ReadAll(r.Body)
		fmt.Printf("%s of a file that begins with %.8q\n", r.Method, file)
	}))
	defer bucket.Close()

	upload := func(ctx context.Context, c diag.Capture) error {
		file, err := c.Open()
		if err != nil {
			return err
		}
		defer file.Close()
		request, err := http.NewRequestWithContext(ctx, http.MethodPut, bucket.URL+"/"+c.ID+".nettrace", file)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode >= http.StatusMultipleChoices {
			return fmt.Errorf("the bucket answered %s", response.Status)
		}
		return nil
	}
	handled := make(chan struct{})

	failOnce(diag.WithCaptureHandler(func(ctx context.Context, c diag.Capture) {
		defer close(handled)
		if err := upload(ctx, c); err != nil {
			slog.Error("cannot upload a capture", "capture", c.ID, "error", err)
		}
	}), handled)
	// Output: PUT of a file that begins with "Nettrace"
}
