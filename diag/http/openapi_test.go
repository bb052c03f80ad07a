package diaghttp

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

type apiDocument struct {
	Paths      map[string]map[string]apiOperation
	Components struct{ Schemas map[string]*jsonSchema }
}

type apiOperation struct {
	OperationID, Summary string
	Parameters           []struct{ Name, In, Description string }
	Responses            map[string]struct {
		Content map[string]struct{ Schema *jsonSchema }
	}
}

type jsonSchema struct {
	Ref                         string `json:"$ref"`
	Type                        string
	AnyOf                       []*jsonSchema
	Properties                  map[string]*jsonSchema
	Required                    []string
	Items, AdditionalProperties *jsonSchema
}

// mismatch returns how v departs from s, or "". A key that s does not name counts.
func (d *apiDocument) mismatch(s *jsonSchema, v any) string {
	if s.Ref != "" {
		return d.mismatch(d.Components.Schemas[strings.TrimPrefix(s.Ref, "#/components/schemas/")], v)
	}
	if len(s.AnyOf) > 0 && v != nil {
		return d.mismatch(s.AnyOf[0], v)
	}
	if s.Type == "" {
		return ""
	}
	goType := map[string]string{
		"object": "map[string]interface {}", "array": "[]interface {}", "string": "string", "boolean": "bool", "integer": "float64", "number": "float64",
	}
	if fmt.Sprintf("%T", v) != goType[s.Type] {
		return fmt.Sprintf(": %v is not of type %s", v, s.Type)
	}
	items, _ := v.([]any)
	for _, item := range items {
		if why := d.mismatch(s.Items, item); why != "" {
			return "[]" + why
		}
	}
	members, _ := v.(map[string]any)
	for _, key := range s.Required {
		if _, ok := members[key]; !ok {
			return "." + key + " is missing"
		}
	}
	for key, value := range members {
		inner := s.Properties[key]
		if inner == nil {
			inner = s.AdditionalProperties
		}
		if inner == nil {
			return "." + key + " is not described"
		}
		if why := d.mismatch(inner, value); why != "" {
			return "." + key + why
		}
	}
	return ""
}

func TestOpenAPIAndTheRouterAgree(t *testing.T) {
	h := newHarness(t)
	var doc apiDocument
	h.get("/openapi.json").want(200).json(&doc)

	routed, described, ids := map[string]bool{}, map[string]bool{}, map[string]bool{}
	err := chi.Walk(h.server.router, func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		routed[method+" "+templatePath(path)] = true
		return nil
	})
	for path, operations := range doc.Paths {
		for method, op := range operations {
			method = strings.ToUpper(method)
			described[method+" "+path] = true
			if op.Summary == "" || ids[op.OperationID] {
				t.Errorf("%s %s has no summary, or shares the id %s", method, path, op.OperationID)
			}
			ids[op.OperationID] = true

			// The server lists the parameters that it takes when it meets one that it does not.
			var names []string
			for _, p := range op.Parameters {
				if p.In == "query" {
					names = append(names, p.Name)
				}
				if p.In == "query" && p.Description == "" {
					t.Errorf("%s %s does not describe %s", method, path, p.Name)
				}
			}
			if len(names) > 0 {
				h.do(method, strings.NewReplacer("{", "", "}", "").Replace(path)+"?qqqqqq=1", "").want(400, " are "+strings.Join(names, ", "))
			}
		}
	}
	if err != nil || !maps.Equal(routed, described) {
		t.Errorf("routed %v\ndescribed %v\n%v", slices.Sorted(maps.Keys(routed)), slices.Sorted(maps.Keys(described)), err)
	}
}

func TestResponsesAreAsDescribed(t *testing.T) {
	h := newHarness(t)
	var doc apiDocument
	h.get("/openapi.json").json(&doc)
	session := h.start("")
	h.start("providers=Shop")
	check := func(method, path, contentType, body string) {
		t.Helper()
		var v any
		if err := json.Unmarshal([]byte(body), &v); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		if why := doc.mismatch(doc.Paths[path][method].Responses["200"].Content[contentType].Schema, v); why != "" {
			t.Errorf("%s: response%s", path, why)
		}
	}
	for _, rt := range h.server.routes {
		path := strings.Replace(rt.path, "/sessions/{id}", session, 1)
		if rt.quick && rt.returns != nil && !strings.Contains(path, "{") {
			check("get", rt.path, jsonType, h.get(path).want(200).body)
		}
	}
	check("post", "/sessions/{id}/stop", jsonType, h.post(session+"/stop", "").body)

	session = h.start("providers=Shop")
	checkout := eventpipe.NewActivity[order](shop, "Described", eventpipe.Options{})
	ctx, outer := checkout.Start(t.Context(), order{})
	ctx, inner := checkout.Start(ctx, order{})
	orderFailed.WriteContext(ctx, order{SKU: strings.Repeat("x", 20000)})
	inner.Fail(errors.New("no stock"))
	inner.End()
	outer.End()
	h.stop(session)
	for one := range strings.Lines(h.get(session+"/events").want(200, `"stack"`, `"parent"`, "no stock").body) {
		check("get", "/sessions/{id}/events", ndjsonType, one)
	}
}
