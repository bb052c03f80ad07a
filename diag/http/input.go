package diaghttp

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
)

// pair is one parameter as it was typed, wherever in the request that was.
type pair struct {
	key, value string
	bare       bool // there was no =
	list       bool // the value is a JSON list
}

// input returns the parameters in the query, then those in the body.
func (c *call) input() ([]pair, error) {
	if len(c.r.URL.RawQuery) > maxInputBytes {
		return nil, statusErrorf(http.StatusRequestURITooLong, "the query is over the limit of %s; use * to name many providers at once", parse.FormatSize(maxInputBytes))
	}
	query, err := formPairs(c.r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	body, err := c.readBody()
	if err != nil {
		return nil, err
	}
	more, err := bodyPairs(body, c.r.Header.Get("Content-Type"))
	return append(query, more...), err
}

func (c *call) readBody() ([]byte, error) {
	if c.r.Body == nil || c.r.ContentLength == 0 {
		return nil, nil
	}
	if encoding := c.r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, statusErrorf(http.StatusUnsupportedMediaType, "the body is encoded as %s; send it as it is", parse.Quote(encoding))
	}
	tooLarge := fault.TooLarge.Errorf("the body is over the limit of %s; use * to name many providers at once", parse.FormatSize(maxInputBytes))
	if c.r.ContentLength > maxInputBytes {
		return nil, tooLarge
	}
	c.w.beginRead(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(io.LimitReader(c.r.Body, maxInputBytes+1))
	c.w.endRead(err == nil && len(body) <= maxInputBytes)
	switch {
	case err != nil:
		return nil, fault.Invalid.Errorf("the body did not arrive whole within %s; send it again", bodyTimeout)
	case len(body) > maxInputBytes:
		return nil, tooLarge
	case int64(len(body)) < c.r.ContentLength:
		return nil, fault.Invalid.Errorf("the host's middleware has already read the body; put the parameters in the query")
	}
	return body, nil
}

// bodyPairs tells JSON from a form by looking, since curl -d calls everything a form.
func bodyPairs(body []byte, contentType string) ([]pair, error) {
	if _, options, _ := mime.ParseMediaType(contentType); options["boundary"] != "" && bytes.Contains(body, []byte("--"+options["boundary"])) {
		return multipartPairs(multipart.NewReader(bytes.NewReader(body), options["boundary"]))
	}
	text, err := decodeText(body)
	if err != nil {
		return nil, err
	}
	switch text = strings.TrimSpace(text); {
	case text == "" || text == "null":
		return nil, nil
	case strings.ContainsRune(text, 0):
		return nil, fault.Invalid.Errorf("the body holds NUL bytes, so it is not UTF-8 text; send it as UTF-8, or as UTF-16 with a byte-order mark")
	case strings.HasPrefix(text, "'"):
		return nil, fault.Invalid.Errorf(`the body begins with a single quote, which cmd.exe does not remove; write -d "providers=go.cpu", or send a file with -d @FILE`)
	case strings.ContainsAny(text[:1], "{[\"/`"): // JSON, perhaps pasted with a comment or a code fence
		return jsonPairs(text)
	}
	return formPairs(text)
}

// decodeText reads UTF-8, or what a byte-order mark names, as in the files that Windows
// PowerShell writes.
func decodeText(body []byte) (string, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	if err != nil {
		return "", fault.Invalid.Errorf("the body is not text (%w); send it as UTF-8", err)
	}
	return string(text), nil
}

// formPairs is url.ParseQuery, except that it keeps a bare semicolon, which
// separates a provider's arguments, and lets a line end a pair.
func formPairs(form string) ([]pair, error) {
	var pairs []pair
	for field := range strings.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == '\n' || r == '\r' }) {
		if strings.TrimSpace(field) == "" {
			continue
		}
		key, value, hasValue := strings.Cut(field, "=")
		key, errKey := url.QueryUnescape(key)
		value, errValue := url.QueryUnescape(value)
		if errKey != nil || errValue != nil {
			return nil, fault.Invalid.Errorf("%s has a %% that is not followed by two hex digits; write a percent sign as %%25", parse.Quote(field))
		}
		pairs = append(pairs, pair{key: key, value: value, bare: !hasValue})
	}
	return pairs, nil
}

func jsonPairs(text string) ([]pair, error) {
	members, err := parse.Object([]byte(text))
	if err != nil {
		return nil, fault.Invalid.Errorf("in the body: %w", err)
	}
	var pairs []pair
	for _, m := range members {
		if string(m.Value) == "null" {
			continue
		}
		pairs = append(pairs, pair{key: m.Key, value: parse.Text(m.Value), list: m.Value[0] == '['})
	}
	return pairs, nil
}

// items returns the values of a pair: one, or each element of a JSON list.
func (p pair) items() []string {
	var elements []json.RawMessage
	if !p.list || json.Unmarshal([]byte(p.value), &elements) != nil {
		return []string{p.value}
	}
	items := make([]string, len(elements))
	for i, element := range elements {
		items[i] = parse.Text(element)
	}
	return items
}

func multipartPairs(form *multipart.Reader) ([]pair, error) {
	var pairs []pair
	for {
		part, err := form.NextPart()
		if errors.Is(err, io.EOF) {
			return pairs, nil
		}
		var value []byte
		if err == nil {
			value, err = io.ReadAll(part)
		}
		if err != nil {
			return nil, fault.Invalid.Errorf("the multipart body cannot be read (%w); send a plain form or JSON", err)
		}
		text, err := decodeText(value)
		if err != nil {
			return nil, err
		}
		pairs = append(pairs, pair{key: part.FormName(), value: text})
	}
}
