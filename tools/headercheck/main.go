// Headercheck fails if the header of an if or a switch does more than declare variables.
// A reader takes a header for a question, and overlooks a change of state in it.
//
//	headercheck FILE.go...
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
)

func main() {
	status := 0
	files := token.NewFileSet()
	for _, path := range os.Args[1:] {
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(2)
		}
		for node := range ast.Preorder(file) {
			if init := initOf(node); init != nil && !declares(init) {
				fmt.Printf("%s: move this statement out of the header, which may only declare\n", files.Position(init.Pos()))
				status = 1
			}
		}
	}
	os.Exit(status)
}

func initOf(node ast.Node) ast.Stmt {
	switch node := node.(type) {
	case *ast.IfStmt:
		return node.Init
	case *ast.SwitchStmt:
		return node.Init
	case *ast.TypeSwitchStmt:
		return node.Init
	}
	return nil
}

func declares(statement ast.Stmt) bool {
	assignment, ok := statement.(*ast.AssignStmt)
	return ok && assignment.Tok == token.DEFINE
}
