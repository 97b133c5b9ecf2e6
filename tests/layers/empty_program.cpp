// The rest of a program that exists only to be linked with one folder's library.
int main() { return 0; }
