package gohttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"unsafe"
)

// The handler gets a copy of the request, since that is the only way to give it a
// context. This file makes up for it in both directions: the handler sees what the
// server later does to the original, and outer middleware what the handler did to the copy.

func (x *exchange) copyRequest(r *http.Request) {
	x.request = *r.WithContext(&x.activity)
	if len(r.TransferEncoding) > 0 && r.Trailer == nil && r.Body != nil {
		x.request.Body = &trailerBody{r.Body, r, &x.request}
	}
}

// trailerBody passes on a trailer that was not announced, which the server puts in a
// new map on its own request as the body ends.
type trailerBody struct {
	io.ReadCloser
	from, to *http.Request
}

func (b *trailerBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.passOn()
	}
	return n, err
}

func (b *trailerBody) Close() error {
	defer b.passOn()
	return b.ReadCloser.Close()
}

func (b *trailerBody) passOn() {
	if b.from.Trailer != nil && b.to.Trailer == nil {
		b.to.Trailer = b.from.Trailer
	}
}

// handBack puts on r what the handler left on its copy, whose body was given. Outer
// middleware reads the pattern, the form and the client's address, and the server
// deletes the form's files. Only what changed is written, since other goroutines may
// be reading r.
func (x *exchange) handBack(r *http.Request, given io.ReadCloser) {
	served := &x.request
	if ctx := served.Context(); ctx != context.Context(&x.activity) {
		*r = *served // the handler overwrote its whole request, to pass a context outward
		return
	}
	if r.Pattern != served.Pattern {
		r.Pattern = served.Pattern
		copyPathValues(r, served)
	}
	if r.Form == nil && served.Form != nil {
		r.Form = served.Form
	}
	if r.PostForm == nil && served.PostForm != nil {
		r.PostForm = served.PostForm
	}
	if !sameBody(served.Body, given) {
		r.Body = served.Body
	}
	update(&r.MultipartForm, served.MultipartForm)
	update(&r.URL, served.URL)
	update(&r.Method, served.Method)
	update(&r.Host, served.Host)
	update(&r.RemoteAddr, served.RemoteAddr)
	update(&r.RequestURI, served.RequestURI)
	update(&r.ContentLength, served.ContentLength)
	update(&r.Close, served.Close)
}

func update[T comparable](field *T, value T) {
	if *field != value {
		*field = value
	}
}

// sameBody is ==, for bodies of types on which that would panic too.
func sameBody(a, b io.ReadCloser) bool {
	t := reflect.TypeOf(a)
	return t == reflect.TypeOf(b) && (t == nil || t.Kind() != reflect.Pointer || a == b)
}

// A router leaves the values of a pattern's wildcards in unexported fields of the
// request. SetPathValue could copy them, but allocates a map for every request.
var (
	patternField = fieldOf[unsafe.Pointer]("pat", reflect.Pointer)
	matchesField = fieldOf[[]string]("matches", reflect.Slice)
	othersField  = fieldOf[unsafe.Pointer]("otherValues", reflect.Map)
)

// field is the offset in http.Request of a field that is laid out as a T, or 0 if
// this release of Go has none.
type field[T any] uintptr

func fieldOf[T any](name string, kind reflect.Kind) field[T] {
	if f, ok := reflect.TypeFor[http.Request]().FieldByName(name); ok && f.Type.Kind() == kind {
		return field[T](f.Offset)
	}
	return 0
}

func (f field[T]) in(r *http.Request) *T { return (*T)(unsafe.Add(unsafe.Pointer(r), f)) }

func copyPathValues(to, from *http.Request) {
	if patternField == 0 || matchesField == 0 || othersField == 0 {
		return
	}
	*patternField.in(to), *matchesField.in(to) = *patternField.in(from), *matchesField.in(from)
	update(othersField.in(to), *othersField.in(from))
}

var limitedBody = reflect.TypeOf(http.MaxBytesReader(nil, nil, 0))

// passOnTooLarge tells the server that a body passed its http.MaxBytesReader, so that
// it closes the connection. That reader can tell only the server's own writer.
func (w *writer) passOnTooLarge() {
	if body := w.request.Body; reflect.TypeOf(body) == limitedBody {
		if _, err := body.Read(nil); errors.As(err, new(*http.MaxBytesError)) {
			_, _ = http.MaxBytesReader(w.ResponseWriter, io.NopCloser(strings.NewReader("x")), 0).Read(make([]byte, 1))
		}
	}
}
