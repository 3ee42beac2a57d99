__attribute__((section(".far"), noinline)) int far(int x)
{
    return x + 1;
}
int main(int c, char **v)
{
    return far(c) * 2;
}
