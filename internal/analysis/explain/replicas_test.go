package explain

import "testing"

func TestACalledServiceIsNoReplicaOfItsCaller(t *testing.T) {
	services := []ServiceInfo{{Name: "shop"}, {Name: "warehouse"}} // of one program
	for downstream, want := range map[*Explanation]string{
		nil: "Slow. Only on shop, 1 of 2 hosts.",
		{Request: &Request{Service: "warehouse"}}: "Slow.",
	} {
		g := &Group{Summary: "Slow.", Slowest: &Explanation{Request: &Request{Service: "shop"}, Downstream: downstream}}
		if got := mergeReplicas([]*Group{g}, services)[0].Summary; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
