package ordering_test

import (
	"fmt"
	"log"

	"example.com/rollcall/ordering"
)

func Example() {
	// One account's tasks never overlap, so its balance needs no lock.
	balances := map[string]*int{"ada": new(int), "bob": new(int)}
	pool, err := ordering.New(ordering.DefaultConfig(), func(account string, amount int) {
		if *balances[account]+amount >= 0 {
			*balances[account] += amount
		}
	})
	if err != nil {
		log.Fatal(err)
	}

	for _, amount := range []int{100, -70, -50, 5} {
		for account := range balances {
			if err := pool.Submit(account, amount); err != nil {
				fmt.Println("rejected:", err)
			}
		}
	}
	pool.Close() // waits for every accepted task

	fmt.Println(*balances["ada"], *balances["bob"])
	// Output: 35 35
}
