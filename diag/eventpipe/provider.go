package eventpipe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// Provider is a named group of events, usually one for a service or a library.
// Sessions choose what to record by provider.
type Provider struct {
	name    string
	builtin *pipe.Builtin // nil for the host's providers
	refused bool          // the name is not the host's to take, so no session matches it

	// Guarded by table.mu.
	events []*declaration
	notes  []string
}

// NewProvider returns the provider of this name, whatever its letter case,
// declaring it if it is new.
//
// The names "diag" and "go.*" are diagpipe's own. A provider that asks for one
// of them, or for none, records nothing, and /providers says why.
func NewProvider(name string) *Provider {
	key := strings.ToLower(name)
	if key != "" && key != event.DiagProvider && !strings.HasPrefix(key, "go.") {
		return intern(key, &Provider{name: name})
	}
	return intern("\x00"+key, &Provider{name: name, refused: true, notes: []string{fmt.Sprintf(
		"The program declared a provider named %q, which records nothing: a name must not be empty, and diag and go.* are reserved. Rename it.", name)}})
}

// NewBuiltin declares one of diagpipe's own providers.
func NewBuiltin(b pipe.Builtin) *Provider {
	return intern(strings.ToLower(b.Name), &Provider{name: b.Name, builtin: &b})
}

// intern returns the provider that has key, which is p unless one came before.
func intern(key string, p *Provider) *Provider {
	table.mu.Lock()
	defer table.mu.Unlock()
	if earlier := table.providers[key]; earlier != nil {
		return earlier
	}
	if table.providers == nil {
		table.providers = map[string]*Provider{}
	}
	table.providers[key] = p
	return p
}

// note records, once, what was wrong with a declaration. The caller holds table.mu.
func (p *Provider) note(text string) {
	if !slices.Contains(p.notes, text) {
		p.notes = append(p.notes, text)
	}
}

// arguments returns what a session may pass to p. The caller holds table.mu.
func (p *Provider) arguments() (list []pipe.Argument) {
	if p.builtin != nil {
		list = slices.Clone(p.builtin.Arguments)
	}
	if slices.ContainsFunc(p.events, (*declaration).isWork) {
		list = append(list, slowerThanArgument)
	}
	return list
}

// sortedProviders returns the providers by name. The caller holds table.mu.
func sortedProviders() []*Provider {
	providers := make([]*Provider, 0, len(table.providers))
	for _, p := range table.providers {
		providers = append(providers, p)
	}
	slices.SortFunc(providers, func(a, b *Provider) int { return strings.Compare(a.name, b.name) })
	return providers
}

// Describe lists the process's providers by name.
func Describe(pipe.Key) []pipe.ProviderInfo {
	table.mu.Lock()
	defer table.mu.Unlock()
	var infos []pipe.ProviderInfo
	for _, p := range sortedProviders() {
		info := pipe.ProviderInfo{Name: p.name, Arguments: p.arguments(), Notes: slices.Clone(p.notes)}
		if b := p.builtin; b != nil {
			info.Builtin, info.Summary = true, b.Summary
		}
		for _, d := range p.events {
			info.Events = append(info.Events, d.info)
		}
		infos = append(infos, info)
	}
	return infos
}
