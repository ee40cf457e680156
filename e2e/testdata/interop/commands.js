// The drivers take their orders from the test as lines on standard input, such as "birth a b".
const readline = require('node:readline');

// obey calls the function that each line names, with the line's other words, one line at a
// time. It ends the program when the test is gone.
module.exports = async function obey(commands) {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [name, ...words] = line.split(' ');
    await commands[name](...words);
  }
  process.exit(1);
};
